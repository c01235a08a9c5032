package host

import (
	_ "embed" // For the shell libraries.
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// PackagesLibrary is the shell library that installs packages with apt or dnf.
//
//go:embed scripts/packages.sh
var PackagesLibrary string

// The other shell libraries that set a host up.
var (
	//go:embed scripts/repository.sh
	repositoryLibrary string
	//go:embed scripts/toml.sh
	tomlLibrary string
	//go:embed scripts/containerd.sh
	containerdLibrary string
	//go:embed scripts/setup.sh
	setupLibrary string
	//go:embed scripts/hostname.sh
	hostnameLibrary string
)

const (
	upstreamPackages = "https://pkgs.k8s.io/core:/stable:"
	dockerPackages   = "https://download.docker.com/linux/centos/docker-ce.repo"
)

// Software is what a host has to have installed and set, to run one version of Kubernetes.
type Software struct {
	Version  string
	Packages clusterfile.Packages
	// IPv6 is set if the cluster has an IPv6 CIDR.
	IPv6 bool
	// ImageRepository is empty for kubeadm's default.
	ImageRepository string
}

// AtLeast reports whether the version is that minor, or later.
func (s Software) AtLeast(minor string) bool {
	parsed, err := version.ParseGeneric(s.Version)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(minor))
}

// Supported returns an error for a version whose kubeadm cannot read our configs.
func (s Software) Supported() error {
	if _, err := version.ParseSemantic(s.Version); err != nil || !s.AtLeast("1.31") {
		return plan.Failf(reason.UnsupportedVersion, "hosts can be set up for Kubernetes v1.31.0 and later, not for %.40q", s.Version).
			Thenf("use one of the minors %s", strings.Join(clusterfile.SupportedMinors(), ", "))
	}
	return nil
}

// NeedsConntrack reports whether kubeadm insists on that program.
func (s Software) NeedsConntrack() bool { return !s.AtLeast("1.32") }

// Prepare returns the script that installs and sets what is missing.
// With awaitBoot it first waits for cloud-init, which may still be busy on a new server.
func (s Software) Prepare(awaitBoot bool) remote.Script {
	const call = `[ ! "$await_boot" ] || ! has cloud-init || cloud-init status --wait >/dev/null || :
set_up`
	return s.Script("prepare the host", call, script.Vars{"await_boot": script.Flag(awaitBoot)})
}

// Repair returns the script that undoes what an earlier release broke on a host. Pods go on running.
func (s Software) Repair() remote.Script {
	return s.Script("repair the host", "take_steps $repairs", nil)
}

// Script is like script.New, and adds the functions and variables that set a host up.
func (s Software) Script(name, call string, vars script.Vars, libraries ...string) remote.Script {
	setup := []string{PackagesLibrary, repositoryLibrary, tomlLibrary, containerdLibrary, setupLibrary}
	return script.New(name, call, s.vars().With(vars), slices.Concat(setup, libraries)...)
}

func (s Software) vars() script.Vars {
	vars := script.Vars{
		"version":           s.Version,
		"ipv6":              script.Flag(s.IPv6),
		"image_repository":  s.ImageRepository,
		"oldest_containerd": s.OldestContainerd(),
		"needs_conntrack":   script.Flag(s.NeedsConntrack()),
		"repository":        "", // Nothing is installed without one.
		"docker_repository": "",
	}
	parsed, err := version.ParseGeneric(s.Version)
	if err != nil || s.Packages.Preinstalled {
		return vars
	}
	minor := fmt.Sprintf("/v%d.%d", parsed.Major(), parsed.Minor())
	if s.Packages.Repository != "" {
		vars["repository"] = strings.TrimSuffix(s.Packages.Repository, "/") + minor
	} else {
		vars["repository"] = upstreamPackages + minor
		vars["docker_repository"] = dockerPackages
	}
	return vars
}

// Rename returns the script that sets a host's name.
func Rename(name string) remote.Script {
	return script.New("set the hostname", "rename", script.Vars{"name": name}, hostnameLibrary)
}
