# Print what the machine is, a fact to a line, and then its Kconfig. While one of our kernels runs,
# the machine's own is known from when it last ran.
if grep -q " $token=" /proc/cmdline && [ -s $home/survey ]; then exec cat $home/survey; fi
first() { for tool; do command -v $tool && break; done; }
echo "arch $(uname -m)"
echo "release $(uname -r)"
echo "cmdline $(cat /proc/cmdline)"
echo modules $(cut -d' ' -f1 /proc/modules)
echo lacking $(for tool in tar gzip flock unshare setsid chroot depmod od; do
    command -v $tool >/dev/null || echo $tool; done)
echo "initramfs_tool $(first mkinitramfs dracut)"
echo secure_boot $(od -An -tu1 -j4 -N1 \
    /sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c)
echo "lockdown $(sed 's/.*\[//; s/].*//' /sys/kernel/security/lockdown)"
echo "kexec $(first kexec)"
echo "kexec_loaded $(cat /sys/kernel/kexec_loaded)"
echo "kexec_disabled $(cat /proc/sys/kernel/kexec_load_disabled)"
for grub in grub2 grub; do
    command -v $grub-reboot >/dev/null || continue
    [ -f /boot/$grub/grub.cfg ] || continue
    block=$(readlink -f /boot/$grub/grubenv)
    echo "grub $grub"
    echo "grub_filesystem $($grub-probe --target=fs "$block")"
    echo grub_layers $($grub-probe --target=abstraction "$block")
    echo grub_lacks $(for word in 'save_env next_entry' custom.cfg; do
        grep -q "$word" /boot/$grub/grub.cfg || echo "${word#* }"; done)
    echo "grub_pending $(sed -n 's/^next_entry=//p' "$block")"
    break
done
echo
cat "/boot/config-$(uname -r)" || zcat /proc/config.gz || cat "/lib/modules/$(uname -r)/config" || :
