<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it only names the jars of a broker, for `dependency:copy-dependencies`. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream_logreg</groupId>
  <artifactId>local-broker</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <!-- Kafka brings log4j and slf4j 1.7 but not the binding between them, and so would log nothing. -->
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>
</project>
