# Start the kernel in the folder $1, with the command line $2.
touch $home/kexec
set -- --load "$1/image" --initrd="$1/initramfs" --command-line="$2"
kexec --kexec-file-syscall "$@" || kexec "$@"
leave 'if [ -d /run/systemd/system ]; then systemctl kexec
    else sync; mount -o remount,ro /; kexec --exec; fi || reboot'
