# Prints what the agent does not tell about a host: a line for each fact, with tabs between fields.
# $1 is the sysfs root.
value() { { read -r line <"$1"; } 2>/dev/null && printf '%s' "$line"; }
fact() { (IFS=$(printf '\t') && printf '%s\n' "$*"); }
# A wedged driver hangs its vendor's tool.
briefly() { if command -v timeout >/dev/null; then timeout 15 "$@"; else "$@"; fi 2>&1; }
# Leaves a vendor's tool's output in $said. Both tools also fail where there is just no device.
ask() {
    said=
    command -v "$1" >/dev/null || return
    said=$(briefly "$@") && return
    status=$?
    case $said in
    *[Nn]'o devices were found'* | *[Nn]'o '[Nn]'euron device'*) ;;
    *) fact broken "$1" "$status" "$(printf '%s\n' "$said" | tr '\t' ' ' | grep -v '^GPU [0-9]' | grep . | head -n 1)" ;;
    esac
}

fact uid "$(id -u)"
for device in "$1"/class/infiniband/*; do
    [ -d "$device" ] || continue
    fact device "${device##*/}" "$(value "$device/fw_ver")" "$(value "$device/device/driver/module/version")"
    for port in "$device"/ports/*; do
        [ -d "$port" ] && fact port "${device##*/}" "${port##*/}" "$(value "$port/state")" "$(value "$port/rate")"
    done
    for verbs in "$device"/device/infiniband_verbs/uverbs*; do
        node=/dev/infiniband/${verbs##*/}
        [ -d "$verbs" ] && ! { [ -r "$node" ] && [ -w "$node" ]; } && fact closed "${device##*/}" "$node"
    done
done
for function in "$1"/bus/pci/devices/*; do
    { read -r vendor <"$function/vendor" && read -r product <"$function/device"; } 2>/dev/null || continue
    case $vendor:$product in
    0x1d0f:0xefa?) [ -d "$function/infiniband" ] || fact unbound "${function##*/}" ;;
    esac
done
fact 'huge pages' "$(value "$1/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")"
fact 'ptrace scope' "$(value "$1/../proc/sys/kernel/yama/ptrace_scope")"
[ -d "$1/module/efa_nv_peermem" ] || [ -d "$1/module/nvidia_peermem" ] && fact 'peer memory'
ask nvidia-smi -L
printf '%s\n' "$said" | sed -n 's/^GPU [0-9]*: \(.*\) (UUID.*/accelerator\t\1/p'
PATH=$PATH:/opt/aws/neuron/bin
ask neuron-ls -j
printf '%s\n' "$said" | grep -o '"neuron_device"' | sed 's/.*/accelerator\tNeuron device/'
exit 0
