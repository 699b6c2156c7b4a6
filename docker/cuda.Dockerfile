# Lockstep for NVIDIA GPUs. From the project's root:
#   docker build -f docker/cuda.Dockerfile -t lockstep:cuda .
# NVIDIA's images bring CUDA, cuDNN and NCCL.
ARG BUILD_BASE=docker.io/nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04
ARG BASE=docker.io/nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04

FROM ${BUILD_BASE} AS build
COPY scripts/packages /source/scripts/
RUN /source/scripts/packages --install build
COPY . /source
RUN /source/docker/compile -DLOCKSTEP_CUDA=ON

FROM ${BASE}
COPY --from=build /staged/packages /source/docker/furnish /tmp/
RUN /tmp/furnish /tmp/packages
COPY --from=build /staged/usr/local /usr/local
ENTRYPOINT ["/usr/local/bin/lockstep-container"]
