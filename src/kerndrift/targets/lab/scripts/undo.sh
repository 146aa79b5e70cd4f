# Take back what grub.sh and kexec.sh did.
if [ -s $home/grub ]; then
    read -r grub had <$home/grub
    block=/boot/$grub/grubenv custom=/boot/$grub/custom.cfg
    if grep -qx -e next_entry= -e next_entry=$entry $block; then
        case $had in
        *next) $grub-editenv $block set next_entry= ;;
        *) $grub-editenv $block unset next_entry ;;
        esac
    fi
    if [ -f $custom ]; then
        sed -i --follow-symlinks "/^source .*$entry.cfg\$/d" $custom
        case $had in custom*) ;; *) [ -s $custom ] || rm $custom ;; esac
    fi
    rm -rf /boot/$grub/$entry.cfg /boot/${entry:?}
    sync
    rm $home/grub
fi
if [ -e $home/kexec ]; then
    if grep -qs 1 /sys/kernel/kexec_loaded; then kexec -s -u || kexec -u; fi
    rm $home/kexec
fi
