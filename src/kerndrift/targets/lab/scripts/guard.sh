# This comes before every script of a claim. A run that has lost its claim changes nothing more.
# The shared lock lets whoever cleans up wait for a script whose driver has gone.
exec 9</; flock 9
[ "$(cut -d' ' -f1 $home/claim)" = "$1" ] || { echo another run has taken it over >&2; exit 1; }
echo $(($(date +%s) + $2)) >$home/until
shift 2
exec 9<&- 8<$home; flock -s 8
