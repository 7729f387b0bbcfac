<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it only names the jars of Kafka Connect with Debezium's Postgres connector. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream_logreg</groupId>
  <artifactId>local-connect</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.7.1.Final</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>
</project>
