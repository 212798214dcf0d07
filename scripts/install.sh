# shellcheck shell=bash
# What ./dev needs, and how it gets it. The names are those of Debian 12 and Ubuntu 24.04 or later.

build_packages=(gcc libc6-dev cmake ninja-build pkg-config glslc libvulkan-dev libvulkan-volk-dev
    spirv-headers libnanopb-dev libjpeg-dev libpng-dev libjansson-dev zlib1g-dev
    mesa-vulkan-drivers)
python_packages=(python3 python3-dev python3-venv ca-certificates)
test_packages=(abigail-tools g++ git libcmocka-dev vulkan-validationlayers)
fuzz_packages=(clang libclang-rt-dev)
lint_packages=(clang-format clang-tidy shellcheck)

# Ubuntu's Chromium is a snap, which installs in no container. There the tests of the pages take a
# browser that they find, and otherwise say that they were skipped.
browser_packages=()
if grep -qs '^ID=debian$' /etc/os-release; then
    browser_packages=(chromium-headless-shell)
fi

python=$PWD/build/venv/bin/python

# A second Vulkan driver, from conda-forge. Only './dev check' and './dev test lavapipe' need it.
lavapipe_version=26.2
lavapipe=$PWD/build/lavapipe-$lavapipe_version

# A validation layer that knows cooperative matrices, which that driver has.
layer_version=1.4.341
layer=$PWD/build/layer-$layer_version

# A compiler that knows them, for './dev shaders'.
shaderc_version=2026.3
shaderc=$PWD/build/shaderc-$shaderc_version

# The tools that write real GGUF files, likewise, for './dev check' and './dev test llama'.
llama_version=9222
llama=$PWD/build/llama-$llama_version

# ONNX Runtime's headers, for its provider: the oldest that serve, so that later releases load it.
onnxruntime_version=1.24
onnxruntime=$PWD/build/onnxruntime-$onnxruntime_version

# The checker of GitHub's workflows, for './dev lint'.
actionlint_version=1.7.12
actionlint=$PWD/build/actionlint-$actionlint_version

say() {
    echo "dev: $*" >&2
}

fail() {
    say "$@"
    exit 1
}

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Elsewhere the packages have other names, so only their programs can be looked for.
need_programs() {
    local package program
    for package; do
        case $package in
        gcc) program=cc ;;
        g++) program=c++ ;;
        ninja-build) program=ninja ;;
        abigail-tools) program=abidiff ;;
        cmake | pkg-config | glslc | git | python3 | clang | clang-format | clang-tidy | shellcheck)
            program=$package ;;
        *) continue ;;
        esac
        command -v "$program" >/dev/null ||
            fail "$program is missing. Install your system's equivalents of: $*"
    done
    say "assuming that your system's equivalents of these are installed: $*"
}

need_packages() {
    (($#)) || return 0
    if ! has_apt; then
        need_programs "$@"
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            fail "there is no sudo here. As root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing with ${apt[0]/env/apt-get}: ${missing[*]}"
    "${apt[@]}" update >&2 || say "could not refresh every package list; trying with what there is"
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
        fail "could not install ${missing[*]} (Debian 12 and Ubuntu 24.04 or later have them)"
}

# need_conda FOLDER PACKAGE: installs a package of conda-forge's there, unless it is there already.
need_conda() {
    [[ -e $1/installed ]] && return
    say "installing conda-forge's $2 into ${1#"$PWD"/}"
    rm -rf "$1"
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2 ||
        fail "could not install $2"
    touch "$1/installed"
}

# Leaves a manifest in $layer that names the layer's library in full, as conda-forge's does not.
need_layer() {
    need_conda "$layer" "vulkan-validation-layers=$layer_version"
    [[ -e $layer/layer.json ]] ||
        sed "s|\"libVkLayer|\"$layer/lib/libVkLayer|" \
            "$layer/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json" >"$layer/layer.json"
}

# Builds from here on include ONNX Runtime's provider. It is false if the headers cannot be had.
need_onnxruntime() {
    [[ ${DUNNAGE_ONNXRUNTIME:-} ]] && return
    [[ -e $onnxruntime/installed ]] || command -v micromamba >/dev/null || return
    need_conda "$onnxruntime" "onnxruntime-cpp=$onnxruntime_version=*cpu"
    export DUNNAGE_ONNXRUNTIME=$onnxruntime
}

# need_python NAME...: installs requirements/NAME.txt into the environment of `python`, unless it is
# there already.
need_python() {
    local system=python3 venv=${python%/bin/python} name
    if has_apt; then
        system=/usr/bin/python3 # The one that python3-venv and python3-dev belong to.
    fi
    if ! "$python" -c 'import pip' 2>/dev/null; then
        "$system" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "Python 3.11 or later is needed; $system is $("$system" --version)"
        "$system" -m venv --clear "$venv"
    fi
    for name; do
        cmp -s "requirements/$name.txt" "$venv/$name.txt" && continue
        say "installing requirements/$name.txt into ${venv#"$PWD"/}"
        "$python" -m pip install --quiet --disable-pip-version-check \
            --requirement "requirements/$name.txt" >&2
        cp "requirements/$name.txt" "$venv"
    done
}
