# leave COMMAND: run it in the background, so that ssh can say that all went well. The mark tells
# any driver that this boot is as good as over.
leave() {
    cat /proc/sys/kernel/random/boot_id >$home/leaving
    sync
    setsid sh -c "sleep 1; $1" </dev/null >/dev/null 2>&1 8<&- &
}
