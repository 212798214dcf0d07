# shellcheck shell=bash
# The systems that ./dev builds for besides this one. Each has a function port_NAME, which installs
# what it lacks, builds into build/NAME and runs the tests; and a function sample_NAME, which does as
# much of that as './dev check' has time for, with the packages in port_packages.

ports=(aarch64 windows)
port_packages=()

can_build_ports() {
    has_apt && [[ $HOSTTYPE == x86_64 ]]
}

dev_ports() {
    local port
    for port; do
        [[ " ${ports[*]} " == *" $port "* ]] || wrong_usage "there is no port '$port'"
    done
    can_build_ports || fail "the ports are built with Debian's packages, on x86-64"
    (($#)) || set -- "${ports[@]}"
    for port; do
        timed "the $port port" "port_$port"
        say "the $port port passed"
    done
}

test_ports() {
    if ! can_build_ports; then
        skipped="they need apt, on x86-64"
        return
    fi
    need_packages "${port_packages[@]}"
    local port
    for port in "${ports[@]}"; do
        "sample_$port"
    done
}

# ---- 64-bit ARM Linux, with GCC's cross-compiler and qemu-user ----

aarch64_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
port_packages+=("${aarch64_packages[@]}")
aarch64_libraries=$PWD/build/aarch64-libraries

# Debian's packages for arm64 are unpacked, not installed, and apt has lists of its own for them. So
# the system gains no architecture, and none of its packages is replaced.
need_aarch64_libraries() {
    [[ -e $aarch64_libraries/installed ]] && return
    say "unpacking Debian's libraries for arm64 into ${aarch64_libraries#"$PWD"/}"
    local state=$aarch64_libraries/apt package
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$state"
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
    rm -rf "$aarch64_libraries"
    mkdir -p "$state/lists/partial"
    "${apt[@]}" update >&2 || say "could not fetch every package list; trying with what there is"
    (cd "$state" && "${apt[@]}" download libcmocka-dev libcmocka0 libjansson-dev libjpeg62-turbo-dev \
        libnanopb-dev libpng-dev libvulkan-dev libvulkan-volk-dev libvulkan1 spirv-headers \
        zlib1g-dev >&2) || fail "could not fetch the libraries for arm64 (Debian has them)"
    for package in "$state"/*.deb; do
        dpkg-deb --extract "$package" "$aarch64_libraries"
    done
    rm -r "$state"
    # Without their links to shared libraries that were not fetched, the static ones are found.
    find "$aarch64_libraries" -xtype l -delete
    touch "$aarch64_libraries/installed"
}

# Emulation is slow, so the random tests get few cases. No Vulkan driver for arm64 is fetched.
run_aarch64_tests() {
    DUNNAGE_TEST_DEVICES=cpu DUNNAGE_TEST_MOVES=${DUNNAGE_TEST_MOVES:-20} \
        DUNNAGE_TEST_PIECES=${DUNNAGE_TEST_PIECES:-10} DUNNAGE_TEST_SEEDS=${DUNNAGE_TEST_SEEDS:-30} \
        DUNNAGE_TEST_ATTENTIONS=${DUNNAGE_TEST_ATTENTIONS:-10} \
        DUNNAGE_TEST_PROGRAMS=${DUNNAGE_TEST_PROGRAMS:-30} run_ctest build/aarch64 "$@"
}

port_aarch64() {
    need_packages "${build_packages[@]}" "${aarch64_packages[@]}"
    need_aarch64_libraries
    build aarch64 build/aarch64
    run_aarch64_tests --exclude-regex '^example_(adopt|.*_vulkan)'
    # This processor has no dot products, and would trap on one.
    QEMU_CPU=cortex-a53 run_aarch64_tests --tests-regex '^ops_(integer_products|packed)$'
    qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/dunnage devices
}

# The libraries, and the shorter tests of the kernels.
sample_aarch64() {
    local tests=(backend_cpu_functions base_pool ops_conv ops_integer_products)
    need_aarch64_libraries
    build aarch64 build/aarch64 dunnage_shared dunnage_static "${tests[@]}"
    run_aarch64_tests --tests-regex "^($(IFS='|' && echo "${tests[*]}"))$"
}

# ---- Windows, with MinGW-w64 and Wine ----

windows_packages=(gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev wine wine64 xz-utils)
port_packages+=("${windows_packages[@]}")
windows_libraries=$PWD/build/windows-libraries

# fetch_source PACKAGE FOLDER: unpacks there what the package's authors released. apt has lists of
# its own for this, so the system's stay as they are.
fetch_source() {
    local state=$windows_libraries/apt
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")
    if [[ ! -e $state/updated ]]; then
        mkdir -p "$state/lists/partial"
        # shellcheck disable=SC2016 # The variables are apt's.
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
            'Identifier: Packages' "Origin: $(sed -n 's/^NAME="\([A-Za-z]*\).*/\1/p' /etc/os-release)" |
            sort -u >"$state/sources.list"
        "${apt[@]}" update >&2 || fail "could not fetch the lists of source packages"
        touch "$state/updated"
    fi
    mkdir -p "$2"
    if ! (cd "$2" && "${apt[@]}" source --tar-only --only-source "$1" >&2); then
        rm "$state/updated"
        fail "could not fetch the source of $1"
    fi
    tar --extract --strip-components=1 --directory "$2" --file "$2"/*.orig.tar.?z
}

# need_windows_library SOURCE_PACKAGE [CMAKE_OPTION...]
need_windows_library() {
    local folder=$windows_libraries/source/$1
    [[ -e $folder/installed ]] && return
    say "building $1 for Windows"
    rm -rf "$folder"
    fetch_source "$1" "$folder"
    cmake -S "$folder" -B "$folder/built" -G Ninja -Wno-dev -Wno-deprecated --log-level=ERROR \
        --toolchain "$PWD/cmake/windows.cmake" --install-prefix "$windows_libraries" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE='-O1 -w' "${@:2}" >/dev/null
    cmake --build "$folder/built" --target install >/dev/null
    touch "$folder/installed"
}

need_windows_libraries() {
    # These headers are the same for every system, but those beside them are not.
    mkdir -p "$windows_libraries/include"
    ln -sf /usr/include/{spirv,vk_video,volk.c,volk.h,vulkan} "$windows_libraries/include"
    # The programs that call Vulkan themselves link to its loader, of which Wine has one.
    if [[ ! -e $windows_libraries/lib/libvulkan-1.a ]]; then
        mkdir -p "$windows_libraries/lib"
        sed -n '1i EXPORTS
            s/^VKAPI_ATTR .* VKAPI_CALL \(vk[A-Za-z0-9]*\)($/\1/p' /usr/include/vulkan/vulkan_core.h \
            >"$windows_libraries/vulkan-1.def"
        x86_64-w64-mingw32-dlltool --dllname vulkan-1.dll --input-def "$windows_libraries/vulkan-1.def" \
            --output-lib "$windows_libraries/lib/libvulkan-1.a"
    fi
    need_windows_library nanopb -Dnanopb_BUILD_GENERATOR=OFF -Dnanopb_PROTOC_PATH=/bin/false
    need_windows_library jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF \
        -DJANSSON_WITHOUT_TESTS=ON
    need_windows_library cmocka -DWITH_EXAMPLES=OFF
}

need_windows_picture_libraries() {
    need_windows_library libpng1.6 -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_EXECUTABLES=OFF
    need_windows_library libjpeg-turbo -DENABLE_SHARED=OFF -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF
}

# under_wine BUILD COMMAND...: in a Windows of its own, which ends with the command.
under_wine() (
    export WINEPREFIX=$PWD/build/wine WINEDEBUG=-all LC_ALL=C.UTF-8
    export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
    export WINEPATH="$windows_libraries/bin;$PWD/$1/src" # For cmocka's DLL, and ours.
    mkdir -p "$WINEPREFIX"
    wineserver --persistent
    trap 'wineserver --kill' EXIT
    # Wine's services would otherwise start with the first test, and hold its output open.
    wine wineboot >"$WINEPREFIX/start.log" 2>&1 || fail "Wine did not start; see $WINEPREFIX/start.log"
    "${@:2}"
)

with_display() (
    coproc exec Xvfb -displayfd 1 -nolisten tcp 2>/dev/null
    local server=$COPROC_PID number
    trap 'kill $server' EXIT
    read -r number <&"${COPROC[0]}" || fail "Xvfb did not start"
    DISPLAY=:$number "$@"
)

run_windows_tests() {
    run_ctest build/windows
    "$python" -m pytest --quiet -rfEs tests/ports/windows.py
}

port_windows() {
    prepare_tests "${windows_packages[@]}" xvfb
    need_python test
    need_windows_libraries
    need_windows_picture_libraries
    build windows build/windows
    with_display under_wine build/windows run_windows_tests # Wine has no Vulkan without a display.
}

# The libraries, not optimised, and the tests of what Windows does in its own way, on the CPU.
sample_windows() {
    local tests=(base_file base_file_windows base_pool base_workspace backend_vulkan_pipeline_cache
        formats_weights)
    need_windows_libraries
    build windows-sample build/windows-sample dunnage_shared dunnage_static "${tests[@]}"
    DUNNAGE_TEST_DEVICES=cpu under_wine build/windows-sample run_ctest build/windows-sample \
        --tests-regex "^($(IFS='|' && echo "${tests[*]}"))$"
}
