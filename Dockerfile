# The CUDA libraries come as wheels, and the container runtime mounts the driver.
FROM python:3.14-slim-trixie AS base

ENV VIRTUAL_ENV=/opt/gpuclust \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility


FROM base AS build

# --build-arg EXTRAS=rapids,metis,plot adds RAPIDS.
ARG EXTRAS=cuda13,metis,plot
WORKDIR /source
COPY pyproject.toml README.md ./
COPY kernels kernels
COPY gpuclust gpuclust
RUN python3 -m venv "$VIRTUAL_ENV" && "$VIRTUAL_ENV/bin/pip" install --no-cache-dir ".[$EXTRAS]"


FROM base

COPY --from=build $VIRTUAL_ENV $VIRTUAL_ENV
# Numba needs a cache that it can write, also under `docker run --user` with an id that has no home.
RUN useradd --uid 10001 --no-create-home --home-dir /cache gpuclust \
    && install --directory --mode 1777 /cache /data
ENV PATH=$VIRTUAL_ENV/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuclust"]
CMD ["--help"]
