# From the repository's root: docker build --file deploy/Dockerfile --tag stream-logreg .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/stream-logreg \
    && /opt/stream-logreg/bin/pip install --no-cache-dir --constraint constraints.txt \
        ".[librdkafka,schema-registry]"

# The kernels are compiled below, for any processor of these kinds.
FROM python:3.11-slim AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3
FROM python:3.11-slim AS arm64
ENV NUMBA_CPU_NAME=generic

FROM ${TARGETARCH:-amd64}
COPY --from=build /opt/stream-logreg /opt/stream-logreg
ENV NUMBA_CPU_FEATURES=""
RUN /opt/stream-logreg/bin/python -m stream_logreg.service.warm_up \
    && install --directory --owner 10001 --group 10001 /var/cache/stream-logreg
# Matplotlib will not start without a folder to write to.
# OpenBLAS would start a thread for each of the host's cores, and nothing here needs one.
ENV PATH=/opt/stream-logreg/bin:$PATH \
    MPLCONFIGDIR=/var/cache/stream-logreg/matplotlib \
    OPENBLAS_NUM_THREADS=1 \
    STREAM_LOGREG_CLIENT=librdkafka \
    STREAM_LOGREG_LISTEN=0.0.0.0:9464 \
    STREAM_LOGREG_LOG_FORMAT=json
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["stream-logreg"]
CMD ["run"]
