# Remove all but the claim, waiting up to $1 seconds for other scripts. rmdir, because a package
# may have put modules there since.
flock -w "$1" 8
if [ -f $home/mount-points ]; then
    while read -r release; do rmdir "/lib/modules/$release" || :; done <$home/mount-points
fi
find $home -mindepth 1 -maxdepth 1 ! -name claim ! -name until \
    -exec rm -rf --one-file-system {} +
