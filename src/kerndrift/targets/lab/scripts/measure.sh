# Run the payload, if this is still the boot $1. A command's files lie at the paths that they have
# on the driver, which only a root of our own can offer. Its mounts end with the script.
[ "$(cat /proc/sys/kernel/random/boot_id)" = "$1" ]
touch $home/arrived
if [ -d /run/systemd/system ]; then
    timeout 120 systemctl is-system-running --wait >/dev/null || :
fi
# shellcheck disable=SC3045 # dash, bash and BusyBox have it.
ulimit -H -n 1048576 || :
mkdir -p $home/root
cd $home
sync
unshare --mount sh -euc '
    mount -n -t tmpfs -o mode=755 kerndrift root
    tar -xpmf payload.tar -C root
    mkdir -p root/proc root/sys root/scratch
    mount -n -t proc proc root/proc
    mount -n --rbind /sys root/sys
    mount -n -t debugfs debugfs root/sys/kernel/debug 2>/dev/null || :
    mount -n -t tmpfs -o size=90% kerndrift root/scratch
    exec env -i "$(command -v chroot)" root /kerndrift-bench --job /job.json' 8<&- || :
dmesg >&2
