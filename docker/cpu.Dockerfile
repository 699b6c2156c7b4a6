# Lockstep for CPUs. From the project's root:
#   docker build -f docker/cpu.Dockerfile -t lockstep:cpu .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
COPY scripts/packages /source/scripts/
RUN /source/scripts/packages --install build
COPY . /source
RUN /source/docker/compile -DLOCKSTEP_CUDA=OFF

FROM ${BASE}
COPY --from=build /staged/packages /source/docker/furnish /tmp/
RUN /tmp/furnish /tmp/packages
COPY --from=build /staged/usr/local /usr/local
ENTRYPOINT ["/usr/local/bin/lockstep-container"]
