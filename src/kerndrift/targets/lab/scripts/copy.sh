# Make the folder $1 for a kernel, whose image is the input. With under 2 GiB free, the others go.
mkdir -p $home/kernels
set -- "$1" $(df -Pk $home | tail -n 1)
[ "$5" -ge $((2 << 20)) ] || rm -rf $home/kernels/*
rm -rf "$1"
mkdir -p "$1/boot" "$1/modules"
cat >"$1/image"
