package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
)

// Setup holds the flags that stand in for a cluster file's settings.
type Setup struct {
	Packages clusterfile.Packages
	Images   []string
	NodeIP   string
}

// AddFlags adds the flags. otherwise says where packages come from by default.
func (s *Setup) AddFlags(command *cobra.Command, otherwise string) {
	flags := command.Flags()
	flags.Func("packages", "Where packages come from: `install|preinstalled|URL` (default: "+otherwise+")", s.Packages.Set)
	flags.StringArrayVar(&s.Images, "images", nil, "Import the image archives that match this `PATTERN`; may be repeated")
	flags.StringVar(&s.NodeIP, "node-ip", "", "The host's `ADDRESS` for the cluster's own traffic (default: that in hcloud-ccm's network, else that of its default route)")
}

// AddRemoveFlags adds the flags that permit draining Nodes and deleting their servers.
func AddRemoveFlags(command *cobra.Command, options *ops.RemoveOptions) {
	AddDrainFlags(command, &options.Drain)
	flags := command.Flags()
	flags.BoolVar(&options.DeleteServers, "delete-servers", false, "Permit deleting servers that the file's hetzner section has made, with their disks")
	flags.BoolVar(&options.DeleteData, "delete-data", false, "Also when a server has local volumes, or volumes that cannot follow to another location")
}

// AddDrainFlags adds kubectl drain's flags.
func AddDrainFlags(command *cobra.Command, drain *node.Drain) {
	flags := command.Flags()
	flags.BoolVar(&drain.Force, "force", false, "Delete pods that no controller would make again")
	flags.BoolVar(&drain.DeleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&drain.DisableEviction, "disable-eviction", false, "Delete pods, whatever their disruption budgets say")
	flags.IntVar(&drain.GracePeriod, "grace-period", -1, "Give each pod this many `SECONDS` to end; -1 leaves it its own")
	flags.StringVar(&drain.PodSelector, "pod-selector", "", "Evict only the pods that match this `SELECTOR`")
	flags.Bool("ignore-daemonsets", true, "Pods of DaemonSets always stay")
	cobra.CheckErr(flags.MarkHidden("ignore-daemonsets"))
}
