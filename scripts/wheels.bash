# shellcheck shell=bash
# Source this to build and run with the cuDNN, NCCL and cuBLASLt that came with PyTorch, as wheels.
# It leaves alone a library whose root is already set.

# lockstep_use_wheel VARIABLE FOLDER HEADER
lockstep_use_wheel() {
    [[ ! -v $1 && -f $2/include/$3 ]] || return 0
    export "$1=$2"
    lockstep_use_libraries "$2/lib"
}

# cuDNN opens its own parts, cuBLASLt and NVRTC by name, and must not get another version's.
lockstep_use_libraries() {
    [[ -d $1 && :${LD_LIBRARY_PATH-}: != *":$1:"* ]] || return 0
    export LD_LIBRARY_PATH=$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

lockstep_use_wheels() {
    local folder
    while read -r folder; do
        lockstep_use_wheel CUDNN_ROOT "$folder/cudnn" cudnn.h
        lockstep_use_wheel NCCL_ROOT "$folder/nccl" nccl.h
        # CUDA 13's wheels share a folder. CUDA 12's have one each.
        lockstep_use_wheel CUBLAS_ROOT "$folder/cu13" cublasLt.h
        lockstep_use_wheel CUBLAS_ROOT "$folder/cublas" cublasLt.h
        if [[ ${CUDNN_ROOT-} == "$folder/cudnn" ]]; then lockstep_use_libraries "$folder/cuda_nvrtc/lib"; fi
    done < <(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null)
}

lockstep_use_wheels
unset -f lockstep_use_wheels lockstep_use_wheel lockstep_use_libraries
