# Make an initramfs in the folder $1, for the release $2, with the tool $3. Input is the Kconfig.
cat >"$1/boot/config-$2"
if [ ! -d "/lib/modules/$2" ]; then
    echo "$2" >>$home/mount-points
    sync
    mkdir -p "/lib/modules/$2"
fi
mkdir -p $home/tmp
TMPDIR=$home/tmp unshare --mount sh -euc '
    mount --bind "$1/modules" "/lib/modules/$2"
    depmod "$2"
    case $3 in
    *dracut) "$3" --force --tmpdir "$TMPDIR" "$1/initramfs" "$2" ;;
    # It looks in /boot for what the kernel can decompress.
    *) mount --bind "$1/boot" /boot; "$3" -o "$1/initramfs" "$2" ;;
    esac' kerndrift "$@" >&2
touch "$1/ready"
