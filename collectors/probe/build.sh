#!/bin/bash
# Builds the probe for amd64 and arm64 into prebuilt/, which is committed so that
# `go build` needs no C compiler.
#
#   build.sh           regenerate the wrappers and rebuild
#   build.sh --check   change nothing; fail unless prebuilt/ matches the source
#
# Both treat warnings as errors. Only the compiler named in prebuilt/manifest gives
# the same bytes; with another, --check compares the manifest's hash of the source.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The library must load on any glibc from 2.17, so it is linked against an empty
# stand-in and asks for no symbol version.
flags=(
	-std=gnu11 -O2 -fPIC -ffreestanding -nostdlib -fvisibility=hidden
	-fno-stack-protector -U_FORTIFY_SOURCE -mgeneral-regs-only -fno-ident
	-fno-tree-loop-distribute-patterns -fno-ipa-icf -ftls-model=initial-exec
	-flto -flto-partition=one -frandom-seed=rankwatch
	-fasynchronous-unwind-tables -Wall -Wextra -Wshadow -Werror '-Wa,--noexecstack'
)
link=(
	-shared -s '-Wl,--entry=entry,--version-script=c/exports.map,--eh-frame-hdr'
	'-Wl,--hash-style=gnu,--build-id=none,-z,relro,-z,now,-z,noexecstack,--no-as-needed,--fatal-warnings'
)

compiler() {
	case $1 in
	amd64) echo x86_64-linux-gnu-gcc ;;
	arm64) echo aarch64-linux-gnu-gcc ;;
	esac
}

toolchain() {
	local cc
	cc=$(compiler "$1")
	echo "$1 $("$cc" --version | sed -n 1p); $("${cc%gcc}ld" --version | sed -n 1p)"
}

source_hash() {
	echo "source $({ find c -type f && echo build.sh; } | sort | xargs sha256sum | sha256sum | cut -d' ' -f1)"
}

build() {
	local cc extra
	cc=$(compiler "$1")
	case $1 in
	amd64) extra=(-fcf-protection=none) ;;
	arm64) extra=(-mno-outline-atomics -mbranch-protection=none) ;;
	esac
	mkdir "$work/$1"
	"$cc" -shared -nostdlib -Wl,-soname,libc.so.6 -o "$work/$1/libc.so.6" -x c /dev/null
	"$cc" "${flags[@]}" "${extra[@]}" "${link[@]}" -o "$work/$1.so" \
		c/*.[cS] c/mpi/*.[cS] c/torch/*.[cS] "$work/$1/libc.so.6"
}

# An empty library, for 32-bit programs to find in the probe's place.
build_stub() {
	"$(compiler amd64)" -m32 -shared -nostdlib -s -fno-ident -Wl,--build-id=none,-z,noexecstack,-z,noseparate-code,-z,norelro \
		-o "$work/i386.so" -x c /dev/null
}

fail() {
	echo "$1: run collectors/probe/build.sh" >&2
	exit 1
}

check() {
	local arch
	mkdir -p "$work"/c/{mpi,torch}
	go run ./internal/generate "$work/c"
	(cd "$work" && find c -type f -exec sha256sum {} +) | sha256sum --check --quiet || fail "generated C is out of date"
	grep -qxF "$(source_hash)" prebuilt/manifest || fail "the prebuilt probe is older than its source"
	for arch in amd64 arm64; do
		if ! command -v "$(compiler $arch)" >/dev/null; then
			echo "$arch: not rebuilt, as there is no $(compiler $arch)"
			continue
		fi
		build $arch
		if grep -qxF "$(toolchain $arch)" prebuilt/manifest; then
			cmp "$work/$arch.so" prebuilt/$arch.so || fail "prebuilt/$arch.so does not match its source"
			[[ $arch != amd64 ]] || { build_stub && cmp "$work/i386.so" prebuilt/i386.so; } || fail "prebuilt/i386.so does not match"
			echo "$arch: rebuilt byte for byte"
		else
			echo "$arch: builds cleanly; bytes not compared, as the compiler differs from the manifest's"
		fi
	done
}

rebuild() {
	go run ./internal/generate c
	build amd64 &
	build arm64
	wait $!
	build_stub
	install -m 644 "$work"/{amd64,arm64,i386}.so prebuilt/
	{ source_hash && toolchain amd64 && toolchain arm64; } >prebuilt/manifest
}

case ${1:-} in
'') rebuild ;;
--check) check ;;
*)
	echo "usage: build.sh [--check]" >&2
	exit 2
	;;
esac
