package kubeadm

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

//go:embed scripts
var scripts embed.FS

const (
	upstreamPackages = "https://pkgs.k8s.io/core:/stable:"
	dockerPackages   = "https://download.docker.com/linux/centos/docker-ce.repo"
)

// vars are a script's only input. They are quoted in one place.
type vars map[string]string

func (v vars) with(more vars) vars {
	maps.Copy(v, more)
	return v
}

// when is the shell's true or false.
func when(on bool) string {
	if on {
		return "yes"
	}
	return ""
}

// script sets the variables, defines the functions of the files, and then runs the call.
func script(name, call string, variables vars, files ...string) remote.Script {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(&text, "%s=%s\n", key, shellescape.Quote(variables[key]))
	}
	for _, file := range append([]string{"common"}, files...) {
		code, _ := scripts.ReadFile("scripts/" + file + ".sh") // It is embedded.
		text.WriteString(compact(string(code)))
	}
	return remote.Script{Name: name, Text: text.String() + "\n" + call + "\n"}
}

// compact leaves out comments and indentation, since user data has little room. No quoted text in a script has either.
func compact(code string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(code, "\r\n", "\n")) {
		line = strings.TrimLeft(line, "\t")
		if !strings.HasPrefix(line, "# ") {
			text.WriteString(line)
		}
	}
	return text.String()
}

// setupFiles returns the files that set a host up, and then the others.
func setupFiles(others ...string) []string {
	return append([]string{"packages", "repository", "toml", "containerd", "setup"}, others...)
}

// setupVars has an empty repository if packages are preinstalled.
func (c *Cluster) setupVars() vars {
	v := vars{
		"version": c.Version, "ipv6": when(strings.Contains(c.PodCIDR+c.ServiceCIDR, ":")), "image_repository": c.Config.ImageRepository,
		"repository": "", "docker_repository": "", "oldest_containerd": c.OldestContainerd(), "needs_conntrack": when(c.NeedsConntrack()),
	}
	parsed := version.MustParseGeneric(c.Version)
	minor := fmt.Sprintf("/v%d.%d", parsed.Major(), parsed.Minor())
	if c.Packages.Repository != "" {
		v["repository"] = strings.TrimSuffix(c.Packages.Repository, "/") + minor
	} else if !c.Packages.Preinstalled {
		v["repository"], v["docker_repository"] = upstreamPackages+minor, dockerPackages
	}
	return v
}

// lines is a script's KEY=VALUE output.
type lines map[string][]string

func parseLines(output string) lines {
	parsed := lines{}
	for line := range strings.Lines(output) {
		if key, value, found := strings.Cut(strings.TrimSpace(line), "="); found {
			parsed[key] = append(parsed[key], value)
		}
	}
	return parsed
}

func (l lines) one(key string) string { return strings.Join(l[key], "") }
