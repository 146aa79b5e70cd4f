#!/usr/bin/env bash
# Install what is missing, build, then run kerndrift. See docs/guide/install.md.
#
#   ./run.sh [--no-install] [ARGS]            kerndrift ARGS
#   ./run.sh test [--quick|--slow] [ARGS]     the tests; ARGS go to pytest
#   ./run.sh lint                             the linters and the type checker
#   ./run.sh dist [BUILD_ARGS]                the wheel and the sdist, into dist/
#   ./run.sh setup [GROUP...]                 install and build only
set -euo pipefail

# One row for each thing needed. It is looked for by its probe (see `present`) and not by its
# package, so a QEMU or a Python from elsewhere counts. A comma joins packages; - means that the
# distribution does without. scripts/wheel_hook.py quotes the rows of the group `build`.
readonly NEEDS='
#group         probe                     debian                  fedora                 arch                   suse
build          cc                        gcc                     gcc                    gcc                    gcc
build          make                      make                    make                   make                   make
build          pkg-config                pkgconf                 pkgconf-pkg-config     pkgconf                pkgconf-pkg-config
build          libc.a                    libc6-dev               glibc-static           glibc                  glibc-devel-static
build          jansson.h                 libjansson-dev          jansson-devel          jansson                libjansson-devel
build          liburing.h                liburing-dev            liburing-devel         liburing               liburing-devel
build          sha2.h                    libmd-dev               libmd-devel            libmd                  libmd-devel
build          bpf/libbpf.h              libbpf-dev              libbpf-static          libbpf                 libbpf-devel-static
build          gelf.h                    libelf-dev              elfutils-libelf-devel  libelf                 libelf-devel
build          zlib.h                    zlib1g-dev              zlib-static            zlib                   zlib-devel-static
build          clang                     clang                   clang                  clang                  clang
python         python                    python3,python3-venv    python3                python                 python311
run            qemu-system-x86_64        qemu-system-x86         qemu-system-x86-core   qemu-system-x86        qemu-x86
run            /usr/share/keyrings/debian-archive-keyring.gpg debian-archive-keyring -  -                      -
test           cmocka.h                  libcmocka-dev           libcmocka-devel,libasan,libubsan cmocka       libcmocka-devel
test           objdump                   binutils                binutils               binutils               binutils
test           gpg                       gpg                     gnupg2                 gnupg                  gpg2
test           gpg-agent                 gpg-agent               gnupg2                 gnupg                  gpg2
test           rpmbuild                  rpm                     rpm-build              rpm-tools              rpm-build
test           unshare                   util-linux              util-linux             util-linux             util-linux
test           systemd-analyze           systemd                 systemd                systemd                systemd
test           /usr/lib/systemd/boot/efi/linuxx64.efi.stub systemd-boot-efi systemd-boot-unsigned systemd      systemd-boot
test           ssh                       openssh-client          openssh-clients        openssh                openssh-clients
test           ps                        procps                  procps-ng              procps-ng              procps
test           git                       git                     git                    git                    git
test           strace                    strace                  strace                 strace                 strace
test           callgrind_annotate        valgrind                valgrind               valgrind               valgrind
test           hyperfine                 hyperfine               hyperfine              hyperfine              hyperfine
test           aarch64-linux-gnu-gcc     gcc-aarch64-linux-gnu   gcc-aarch64-linux-gnu  aarch64-linux-gnu-gcc  -
test           /usr/aarch64-linux-gnu/lib/libc.a libc6-dev-arm64-cross -                aarch64-linux-gnu-glibc -
test           qemu-aarch64-static       qemu-user-static        qemu-user-static       qemu-user-static       -
test           chromium                  chromium,fonts-dejavu-core chromium               chromium               chromium
test           go                        golang-go               golang                 go                     go
test           npm                       npm                     npm                    npm                    npm-default
test           man                       man-db                  man-db                 man-db                 man
test           zsh                       zsh                     zsh                    zsh                    zsh
lint           clang-format              clang-format            clang-tools-extra      clang                  clang-tools
lint           clang-tidy                clang-tidy              clang-tools-extra      clang                  clang-tools
lint           shellcheck                shellcheck              ShellCheck             shellcheck             ShellCheck
lint           npm                       npm                     npm                    npm                    npm-default
lint           cmocka.h                  libcmocka-dev           libcmocka-devel        cmocka                 libcmocka-devel
build-kernels  git                       git                     git                    git                    git
build-kernels  ccache                    ccache                  ccache                 ccache                 ccache
build-kernels  flex                      flex                    flex                   flex                   flex
build-kernels  bison                     bison                   bison                  bison                  bison
build-kernels  bc                        bc                      bc                     bc                     bc
build-kernels  gelf.h                    libelf-dev              elfutils-libelf-devel  libelf                 libelf-devel
build-kernels  openssl/evp.h             libssl-dev              openssl-devel          openssl                libopenssl-devel
build-kernels  xz                        xz-utils                xz                     xz                     xz
build-kernels  patch                     patch                   patch                  patch                  patch
bpf-test       llc                       llvm                    llvm                   llvm                   llvm
bpf-test       dpkg-deb                  dpkg                    dpkg                   dpkg                   dpkg
lab-test       ssh                       openssh-client          openssh-clients        openssh                openssh-clients
lab-test       mmdebstrap                mmdebstrap              -                      -                      -
lab-test       /usr/sbin/mke2fs          e2fsprogs               e2fsprogs              e2fsprogs              e2fsprogs
host-test      mmdebstrap                mmdebstrap              -                      -                      -
slurm-test     sbatch                    slurm-client            slurm                  slurm-llnl             slurm
slurm-test     /usr/sbin/slurmctld       slurmctld               slurm-slurmctld        slurm-llnl             slurm
slurm-test     /usr/sbin/slurmd          slurmd                  slurm-slurmd           slurm-llnl             slurm-node
slurm-test     /usr/sbin/munged          munge                   munge                  munge                  munge
'
# The groups that are also extras in pyproject.toml.
readonly EXTRAS='test lint dist figures'
BUILDS_A_KERNEL='[ =](git|debian-source):|[ =,]CONFIG_|--kconfig|--fragment|\.patch| bisect-step|^ series '
BUILDS_A_KERNEL+='|no-slab-|no-userfaultfd|context-tracking|poll-(direct|usercopy)|causes\.toml'
DRAWS_A_FIGURE='^ report.*[ =.](svg|png) '

root=$(realpath -- "${BASH_SOURCE[0]}")
readonly root=${root%/*}
readonly venv=$root/.venv
install=yes
# git bisect run would take any lower status for a verdict on the commit.
[[ " $* " == *" bisect-step "* ]] && trouble=128 || trouble=2

say() { printf 'run.sh: %s\n' "$*" >&2; }
die() { say "$@"; exit "$trouble"; }
among() { [[ " ${*:2} " == *" $1 "* ]]; }

any_exists() {
	local path
	for path; do [[ -e $path ]] && return; done
	return 1
}

# pip is the last thing that a new environment gets, so an interrupted one fails this.
venv_is_whole() {
	[[ -x $venv/bin/python ]] && any_exists "$venv"/lib/python3*/site-packages/pip/__main__.py
}

find_python() {
	local name check='import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
	for name in python3 $(compgen -c python3. | grep -Ex 'python3\.[0-9]+' | sort -urV); do
		"$name" -I -c "$check" 2>/dev/null && echo "$name" && return
	done
	return 1
}

# Every command passes through here, so only builtins run when everything is in place.
present() {
	case $1 in
	python) venv_is_whole || find_python >/dev/null ;;
	cc) local compiler=${CC:-cc} && hash "${compiler%% *}" 2>/dev/null ;;
	/*) [[ -e $1 ]] ;;
	*.h) any_exists {/usr,/usr/local}/include/"$1" ;;
	*.a) any_exists /usr/{lib/"$HOSTTYPE"-linux-gnu,lib64,lib}/"$1" ;;
	*) hash "$1" 2>/dev/null ;;
	esac
}

# Print the column of NEEDS for this system, or nothing if it has none.
distribution() {
	local file=${KERNDRIFT_OS_RELEASE:-/etc/os-release} key value
	[[ -r $file ]] || return 0
	while IFS='=' read -r key value; do
		case $key=$value in
		ID=*debian* | ID_LIKE=*debian* | ID*=*ubuntu*) echo debian && return ;;
		ID=*fedora* | ID_LIKE=*fedora*) echo fedora && return ;;
		ID=*arch* | ID_LIKE=*arch*) echo arch && return ;;
		ID=*suse* | ID_LIKE=*suse*) echo suse && return ;;
		esac
	done <"$file"
}

# Set `packages` to what the given groups lack, and `family` if they lack anything.
find_missing_packages() {
	local group probe debian fedora arch suse names name
	packages=()
	while read -r group probe debian fedora arch suse; do
		if ! among "$group" "$@" || present "$probe"; then continue; fi
		family=${family-$(distribution)}
		case $family in
		debian) names=$debian ;;
		fedora) names=$fedora ;;
		arch) names=$arch ;;
		suse) names=$suse ;;
		*) [[ $probe == /* ]] && names=- || names=$debian ;;
		esac
		for name in ${names//,/ }; do
			among "$name" - "${packages[@]}" || packages+=("$name")
		done
	done <<<"$NEEDS"
}

# Set `extras` to the parts of .venv that were not installed from today's pyproject.toml.
find_stale_extras() {
	local group stamp
	extras=()
	project=$(<"$root/pyproject.toml")
	for group; do
		among "$group" python "$EXTRAS" || continue
		stamp=$venv/synced/$group
		venv_is_whole && [[ -f $stamp && $(<"$stamp") == "$project" ]] || extras+=("$group")
	done
}

package_line() {
	case $family in
	debian) echo "apt-get install --no-install-recommends ${packages[*]}" ;;
	fedora) echo "dnf install ${packages[*]}" ;;
	arch) echo "pacman -S --needed ${packages[*]}" ;;
	suse) echo "zypper install ${packages[*]}" ;;
	esac
}

# Print pip's name for the checkout with the stale extras: .[test,lint]
requirement() {
	local extra list=
	for extra in "${extras[@]}"; do [[ $extra == python ]] || list+=,$extra; done
	echo ".${list:+[${list#,}]}"
}

# Read by pattern, because there may be no Python yet to read the TOML.
python_packages() {
	local extra pattern
	for extra in "${extras[@]/#python/dependencies}"; do
		pattern=$'\n'"$extra = \\[([^]]*)"
		[[ $project =~ $pattern ]] && echo "${BASH_REMATCH[1]}"
	done | grep -o '"[[:alpha:]][[:alnum:]._-]*' | tr -d '"' | paste -sd ' '
}

list_missing() {
	if ((${#packages[@]})); then
		sudo=()
		[[ $(id -u) == 0 ]] || sudo=(sudo)
		if [[ $family ]]; then
			say "missing system packages: ${packages[*]}"
			printf '    %s\n' "${sudo[*]/%/ }$(package_line)" >&2
		else
			say "missing system packages, by their names in Debian: ${packages[*]}"
		fi
	fi
	if ((${#extras[@]})); then
		say "Python packages to install or update in $venv: $(python_packages)"
	fi
}

ask() {
	local answer
	[[ -t 0 ]] || return 0
	# A question sent to a redirected standard error would look like a hang.
	[[ -t 2 ]] || list_missing 2>&0
	read -r -p 'Install? [Y/n] ' answer 2>&0 || answer=no
	[[ ${answer,,} =~ ^(y|yes|)$ ]] || die "nothing was installed. Install the above and repeat the command."
}

install_packages() {
	local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	say "installing ${packages[*]}"
	# One broken source fails the update, yet the others may well have what is needed.
	"${apt[@]}" update || say "apt-get update failed; trying the package lists as they are"
	"${apt[@]}" install -y --no-install-recommends --no-remove "${packages[@]}" ||
		die "apt-get could not install ${packages[*]}. Mend what it reports and repeat the command."
	find_missing_packages "$@"
	if among python3 "${packages[@]}"; then
		die "this system's Python is older than 3.11. Put a newer one on PATH, with its venv module."
	elif ((${#packages[@]})); then
		die "cannot find the files of ${packages[*]} after installing. Check PATH, or reinstall them."
	fi
}

install_extras() {
	local extra file
	say "installing Python packages into $venv"
	if ! venv_is_whole; then
		"$(find_python)" -I -m venv --clear "$venv" ||
			die "cannot create $venv. Mend what Python reports and repeat the command."
	fi
	(cd "$root" && "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check \
		--editable "$(requirement)") ||
		die "pip could not install into $venv. Check the network, or delete that folder, and repeat the command."
	# Python reads .pth files in the locale's encoding and dies of an accent under LC_ALL=C.
	# Relative paths have none, and survive a move of the checkout.
	for file in "$venv"/lib/python3*/site-packages/*kerndrift.pth; do
		printf '../../../../%s\n' src analysis >"$file"
	done
	mkdir -p "$venv/synced"
	for extra in "${extras[@]}"; do printf '%s\n' "$project" >"$venv/synced/$extra"; done
}

provide() {
	local packages extras project family sudo
	find_missing_packages build python "$@"
	find_stale_extras python "$@"
	((${#packages[@]} + ${#extras[@]})) || return 0
	list_missing
	[[ $install == yes ]] || die "nothing was installed, because of --no-install."
	if ((${#packages[@]})); then
		[[ $family == debian ]] ||
			die "only on Debian and Ubuntu are system packages installed for you. Install the above and repeat the command."
		((${#sudo[@]} == 0)) || hash sudo 2>/dev/null ||
			die "cannot install without root or sudo. As root, run: $(package_line)"
	fi
	ask
	# The installers get neither kerndrift's input nor the lock, which a daemon would keep.
	{
		((${#packages[@]} == 0)) || install_packages build python "$@"
		((${#extras[@]} == 0)) || install_extras
	} </dev/null >&2 9<&-
}

run_make() { make --no-print-directory -C "$root" BUILD=build "$@"; }

build() {
	run_make --question "$@" &>/dev/null && return
	say "building in $root/build"
	run_make --silent -j "$(nproc)" "$@" >&2 ||
		die "the build failed. See the messages above, and $root/docs/guide/install.md."
}

# Invocations take turns to install and build. The folder itself is the lock, so that a checkout
# which is ready need not be writable.
lock() {
	exec 9<"$root"
	flock --wait 2 9 && return
	say "waiting for another run.sh in $root"
	flock 9
}

unlock() { exec 9<&-; }

check_groups() {
	local group known
	read -ra known <<<"$EXTRAS"
	while read -r group _; do
		[[ $group != [a-z]* ]] || among "$group" "${known[@]}" || known+=("$group")
	done <<<"$NEEDS"
	for group; do
		among "$group" "${known[@]}" || die "no group is named '$group'. Choose from: ${known[*]}."
	done
}

run_tests() {
	local argument marks='not slow' groups=(run test build-kernels) options=()
	for argument; do
		case $argument in
		--slow) marks=slow groups+=(bpf-test) ;;
		--quick) options+=(-o testpaths=tests/unit) ;;
		*) options+=("$argument") ;;
		esac
	done
	provide "${groups[@]}"
	build test-programs
	[[ $marks == slow ]] || run_make --silent -j "$(nproc)" test
	unlock
	cd "$root"
	exec "$venv/bin/python" -m pytest -n 2 -m "$marks" "${options[@]}"
}

main() {
	local argument arguments=() groups=(run)
	for argument; do
		if [[ $argument == --no-install ]]; then install=no; else arguments+=("$argument"); fi
	done
	set -- "${arguments[@]}"

	lock
	if [[ $install == no && $# == 0 ]]; then
		provide run
		say "nothing is missing."
		return
	fi
	# WERROR= because a newer compiler's warnings should stop the tests, but not a user.
	case ${1-} in
	test)
		run_tests "${@:2}"
		;;
	lint)
		(($# == 1)) || die "lint takes no arguments, but got '$2'. Run ./run.sh lint."
		provide lint
		unlock
		run_make lint
		;;
	dist)
		provide dist
		unlock
		exec "$venv/bin/python" -I -m build --outdir "$root/dist" "${@:2}" "$root" >&2
		;;
	setup)
		check_groups "${@:2}"
		provide run "${@:2}"
		build all WERROR=
		;;
	*)
		# Few commands compile a kernel or draw, so those tools wait for the first that does.
		[[ " $*" =~ $BUILDS_A_KERNEL ]] && groups+=(build-kernels)
		[[ " $* " =~ $DRAWS_A_FIGURE ]] && groups+=(figures)
		provide "${groups[@]}"
		build all WERROR=
		unlock
		# -P keeps files in the current directory from standing in for modules.
		exec "$venv/bin/python" -P -m kerndrift "$@"
		;;
	esac
}

main "$@"
