package kubeadm

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

// Component is a part of the control plane, by the name of its container.
type Component string

// The components.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
)

// Components lists them in the order in which they need each other.
func Components() []Component { return []Component{Etcd, APIServer, ControllerManager, Scheduler} }

// Key is the component's section in the cluster file.
func (c Component) Key() string { return c.section()[0] }

// section is its place in a ClusterConfiguration.
func (c Component) section() []string {
	return map[Component][]string{Etcd: {"etcd", "local"}, APIServer: {"apiServer"}, ControllerManager: {"controllerManager"}, Scheduler: {"scheduler"}}[c]
}

const (
	// FilesDir is where the API server sees its files. On the host, each revision of them has a directory in it.
	FilesDir = "/etc/kubernetes/settings"
	// AuditDir is where it may write.
	AuditDir = "/var/log/kubernetes/audit"
	// DefaultImageRepository is kubeadm's.
	DefaultImageRepository = "registry.k8s.io"

	ownVolumePrefix = "kubectl-machines-"
)

// Settings are what we have set of the control plane. The cluster's record holds them as JSON.
type Settings struct {
	Args map[Component]clusterfile.Args `json:"args,omitempty"`
	// Digests has a hash of each of the API server's files, by its name.
	Digests         map[string]string `json:"files,omitempty"`
	ImageRepository string            `json:"imageRepository,omitempty"`
}

// IsZero reports whether nothing is set.
func (s Settings) IsZero() bool { return len(s.Args)+len(s.Digests)+len(s.ImageRepository) == 0 }

// Equal reports whether both set the same.
func (s Settings) Equal(other Settings) bool { return marshal(s) == marshal(other) }

// Digest returns a short hash of a text.
func Digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// Dir is where a host has these files. It is empty if there are none.
// A change of any file moves it, so that the manifest changes too, and is all there is to roll back.
func (s Settings) Dir() string {
	if len(s.Digests) == 0 {
		return ""
	}
	return path.Join(FilesDir, Digest(marshal(s.Digests)))
}

// Volume is a directory of the host that the API server mounts.
type Volume struct {
	Name      string              `json:"name"`
	HostPath  string              `json:"hostPath"`
	MountPath string              `json:"mountPath"`
	ReadOnly  bool                `json:"readOnly,omitempty"`
	PathType  corev1.HostPathType `json:"pathType,omitempty"`
}

// IsOwnVolume reports whether a volume of that name comes from settings of ours.
func IsOwnVolume(name string) bool { return strings.HasPrefix(name, ownVolumePrefix) }

// Volumes returns those that the settings need, but for any at a place where the user has a mount of their own.
func (s Settings) Volumes(takenMountPaths []string) (volumes []Volume) {
	if strings.HasPrefix(s.Args[APIServer]["audit-log-path"], AuditDir+"/") {
		volumes = append(volumes, Volume{ownVolumePrefix + "audit", AuditDir, AuditDir, false, corev1.HostPathDirectoryOrCreate})
	}
	if s.Dir() != "" {
		volumes = append(volumes, Volume{ownVolumePrefix + "settings", s.Dir(), FilesDir, true, corev1.HostPathDirectory})
	}
	return slices.DeleteFunc(volumes, func(volume Volume) bool {
		return slices.ContainsFunc(takenMountPaths, func(taken string) bool { return path.Clean(taken) == volume.MountPath })
	})
}

// History is each version of the settings that a control plane may have, the latest last.
// It tells a value of ours, which goes with its key, from one that someone has set by hand.
type History []Settings

// HasSet reports whether we have given a flag that value.
func (h History) HasSet(component Component, name, value string) bool {
	return slices.ContainsFunc(h, func(s Settings) bool {
		set, found := s.Args[component][name]
		return found && set == value
	})
}

// RepositoryFor returns where images should come from that now come from the given repository.
func (h History) RepositoryFor(present string, wanted Settings) string {
	switch {
	case wanted.ImageRepository != "":
		return wanted.ImageRepository
	case present != "" && slices.ContainsFunc(h, func(s Settings) bool { return s.ImageRepository == present }):
		return DefaultImageRepository
	default:
		return present
	}
}

// With returns the history with these settings as its latest.
func (h History) With(latest Settings) History {
	others := slices.DeleteFunc(slices.Clone(h), latest.Equal)
	if latest.IsZero() {
		return others
	}
	return append(others, latest)
}

// applyTo gives a ClusterConfiguration the settings, and takes earlier ones of ours out of it. It keeps every other field.
func (s Settings) applyTo(config map[string]any, earlier History) error {
	for _, component := range Components() {
		err := editList(config, append(component.section(), "extraArgs"), func(flags args) args {
			return s.argsOf(component, flags, earlier)
		})
		if err != nil {
			return err
		}
	}
	present, _ := config["imageRepository"].(string)
	if repository := earlier.RepositoryFor(present, s); repository != present {
		config["imageRepository"] = repository
	}
	return editList(config, []string{"apiServer", "extraVolumes"}, func(volumes []Volume) []Volume {
		volumes = slices.DeleteFunc(volumes, func(volume Volume) bool { return IsOwnVolume(volume.Name) })
		var taken []string
		for _, volume := range volumes {
			taken = append(taken, volume.MountPath)
		}
		return append(volumes, s.Volumes(taken)...)
	})
}

// argsOf returns a component's flags with these settings. One that is right already keeps its place.
func (s Settings) argsOf(component Component, present args, earlier History) args {
	wanted := s.Args[component]
	flags := slices.DeleteFunc(present, func(flag arg) bool {
		if value, isWanted := wanted[flag.Name]; isWanted {
			return value != flag.Value
		}
		return earlier.HasSet(component, flag.Name, flag.Value)
	})
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if flag := (arg{name, wanted[name]}); !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}
