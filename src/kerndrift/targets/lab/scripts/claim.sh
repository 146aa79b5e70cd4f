# Claim the machine as $1 for $2 seconds, or say who holds it. The holder $3 is known to be dead.
exec 9</; flock 9
if [ -s $home/claim ] && read -r holder rest <$home/claim && [ "$holder" != "$3" ] &&
    [ "$(date +%s)" -lt "$(cat $home/until)" ]; then
    echo held "$holder" "$rest" $(($(cat $home/until) - $(date +%s)))
    exit
fi
if [ -d $home ]; then echo inherited; else mkdir -m 700 $home; fi
echo "$1" >$home/claim
echo $(($(date +%s) + $2)) >$home/until
