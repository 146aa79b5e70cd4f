# Boot the kernel in the folder $1 once, with the command line $2. $3 is grub or grub2.
# GRUB may be unable to read the root, so the files go to /boot: in a folder, where update-grub
# does not look. custom.cfg is read after the other entries, so their numbers stay as they are.
grub=$3 files=/boot/$entry
custom=/boot/$grub/custom.cfg
had=$([ ! -e $custom ] || echo custom)$(! grep -q ^next_entry= /boot/$grub/grubenv || echo ,next)
echo $grub $had >$home/grub
sync
mkdir -p $files
chmod 700 $files || :
cp "$1/image" "$1/initramfs" $files
uuid=$($grub-probe --target=fs_uuid $files)
path=$($grub-mkrelpath $files)
cat >$files/entry <<END
menuentry $entry --id $entry --unrestricted {
    insmod part_msdos
    insmod part_gpt
    insmod $($grub-probe --target=fs $files)
    insmod all_video
    search --no-floppy --fs-uuid --set=root $uuid
    if linux $path/image $2; then
        if initrd $path/initramfs; then boot; fi
    fi
    reboot
}
END
$grub-script-check $files/entry
mv $files/entry /boot/$grub/$entry.cfg
if [ -s $custom ] && [ -n "$(tail -c 1 $custom)" ]; then echo >>$custom; fi
echo "source \$prefix/$entry.cfg" >>$custom
$grub-reboot $entry >&2
leave reboot
