package host

import (
	"cmp"
	_ "embed" // For the shell library.
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// EgressLibrary is the shell library that puts an Egress in force. It needs EgressVars.
//
//go:embed scripts/egress.sh
var EgressLibrary string

// Egress is the way on which a host fetches packages and images. Its JSON has no secrets.
type Egress struct {
	// Proxy has the cluster's own names and CIDRs among its NoProxy.
	Proxy *clusterfile.Proxy `json:"proxy,omitempty"`
	// Registries have the CA itself, in place of its path.
	Registries      map[string]clusterfile.Registry `json:"registries,omitempty"`
	ImageRepository string                          `json:"imageRepository,omitempty"`
	// Logins has USER:PASSWORD by the name of its variable.
	Logins map[string]string `json:"-"`
}

// storedEgress is what a host keeps of it, for root alone.
type storedEgress struct {
	Egress
	Logins map[string]string `json:"logins,omitempty"`
}

// parseEgress takes a broken file for none, so that an apply writes it again.
func parseEgress(text []byte) Egress {
	var stored storedEgress
	if json.Unmarshal(text, &stored) != nil {
		return Egress{}
	}
	stored.Egress.Logins = stored.Logins
	return stored.Egress
}

func (e Egress) stored() string {
	if e.IsZero() {
		return ""
	}
	text, _ := json.Marshal(storedEgress{e, e.Logins}) // Plain structs always marshal.
	return string(text) + "\n"
}

// IsZero reports whether nothing is set.
func (e Egress) IsZero() bool { return e.Proxy == nil && len(e.Registries)+len(e.ImageRepository) == 0 }

// Equal reports whether both set the same, with the same logins.
func (e Egress) Equal(other Egress) bool { return e.stored() == other.stored() }

// LoginVariables names the variables that its logins come from.
func (e Egress) LoginVariables() []string {
	names := []string{cmp.Or(e.Proxy, &clusterfile.Proxy{}).LoginFromEnv}
	for _, registry := range e.Registries {
		names = append(names, registry.LoginFromEnv)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}

// Secrets returns the passwords, in each form that a script has them.
func (e Egress) Secrets() (secrets []string) {
	for _, login := range e.Logins {
		_, password, _ := strings.Cut(login, ":")
		secrets = append(secrets, password, escaped(password), tomlString(password))
	}
	return secrets
}

// SetProxy returns the script that lets the later ones download through the proxy. containerd may not be there yet.
func (e Egress) SetProxy() remote.Script {
	s := script.New("set the proxy", "set_proxy", script.Vars{"proxy_env": e.proxyEnv()}, EgressLibrary)
	s.Secrets = e.Secrets()
	return s
}

// SetOnlyProxy returns the script that is SetEgress for a host that is no Node.
func (e Egress) SetOnlyProxy() remote.Script {
	s := script.New("set the proxy", "set_proxy\nnote_egress", e.Vars(Egress{}), EgressLibrary)
	s.Secrets = e.Secrets()
	return s
}

// SetEgress returns the script that puts it in force on a host that has had the former one. It restarts containerd.
func (s Software) SetEgress(e, former Egress) remote.Script {
	set := s.Script("set the proxy and the registries", "set_egress", e.Vars(former), EgressLibrary)
	set.Secrets = e.Secrets()
	return set
}

// Vars returns the input of EgressLibrary.
func (e Egress) Vars(former Egress) script.Vars {
	var registries []string
	for _, name := range slices.Sorted(maps.Keys(e.Registries)) {
		registry := e.Registries[name]
		registries = append(registries, strings.Join([]string{name, encoded(hostsTOML(name, registry)), encoded(registry.CA)}, " "))
	}
	const kubeadms = "registry.k8s.io"
	return script.Vars{
		"egress":            e.stored(),
		"proxy_env":         e.proxyEnv(),
		"registries":        strings.Join(registries, "\n"),
		"former_registries": strings.Join(slices.Sorted(maps.Keys(former.Registries)), " "),
		"logins":            e.loginTables(),
		"new_repository":    cmp.Or(e.ImageRepository, kubeadms),
		"former_repository": cmp.Or(former.ImageRepository, kubeadms),
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// escaped leaves only what is plain in a URL, and between single quotes.
func escaped(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// proxyEnv returns a file that both a shell and systemd can read. Programs differ in which spelling they take.
func (e Egress) proxyEnv() string {
	if e.Proxy == nil {
		return ""
	}
	address := e.Proxy.URL
	if user, password, found := strings.Cut(e.Logins[e.Proxy.LoginFromEnv], ":"); found {
		address = strings.Replace(address, "://", "://"+escaped(user)+":"+escaped(password)+"@", 1)
	}
	var text strings.Builder
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		value := address
		if name == "no_proxy" {
			value = strings.Join(e.Proxy.NoProxy, ",")
		}
		fmt.Fprintf(&text, "%s='%s'\n%s='%[2]s'\n", name, value, strings.ToUpper(name))
	}
	return text.String()
}

// hostsOf returns the URLs that a registry's CA and login are for.
func hostsOf(name string, registry clusterfile.Registry) []string {
	switch {
	case len(registry.Mirrors) > 0:
		return registry.Mirrors
	case name == "docker.io":
		return []string{"https://registry-1.docker.io"}
	default:
		return []string{"https://" + name}
	}
}

// hostsTOML returns containerd's file for one registry. Its hosts are tried in order, and then its server, which by default is the registry itself.
func hostsTOML(name string, registry clusterfile.Registry) string {
	settingsOf := func(address string) string {
		lines := "capabilities = [\"pull\", \"resolve\"]\n"
		if registry.CA != "" {
			lines += "ca = \"kubectl-machines-ca.pem\"\n"
		}
		if strings.Contains(address+"/", "/v2/") {
			lines += "override_path = true\n"
		}
		return lines
	}
	addresses := hostsOf(name, registry)
	var text strings.Builder
	text.WriteString("# Written by kubectl machines, from the cluster file.\n")
	if len(registry.Mirrors) == 0 || registry.Fallback != nil && !*registry.Fallback {
		last := addresses[len(addresses)-1]
		fmt.Fprintf(&text, "server = %q\n%s", last, settingsOf(last))
	}
	// The server is listed here too, since containerd 1.6 refuses a file with no host.
	for _, address := range addresses {
		fmt.Fprintf(&text, "\n[host.%q]\n%s", address, settingsOf(address))
	}
	return text.String()
}

// loginTables returns the logins as tables of containerd's config. The script puts the name of the CRI's own table before each.
func (e Egress) loginTables() string {
	logins := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(e.Registries)) {
		registry := e.Registries[name]
		for _, address := range hostsOf(name, registry) {
			parsed, err := url.Parse(address)
			if login := e.Logins[registry.LoginFromEnv]; login != "" && err == nil {
				logins[parsed.Host] = login
			}
		}
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(logins)) {
		user, password, _ := strings.Cut(logins[name], ":")
		fmt.Fprintf(&text, "[registry.configs.%q.auth]\nusername = %s\npassword = %s\n", name, tomlString(user), tomlString(password))
	}
	return text.String()
}

// tomlString quotes as JSON does, whose escapes TOML has too.
func tomlString(text string) string {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return string(quoted)
}
