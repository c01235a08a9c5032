package clusterfile

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	noProxyEntry = regexp.MustCompile(`^[a-z0-9.*:/_\[\]-]+$`)
	// plainPath needs no quoting in a shell, in systemd's files or in TOML.
	plainPath  = regexp.MustCompile(`^[A-Za-z0-9._/-]*$`)
	repository = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$`)
)

func (c *checker) egress(cluster *Cluster) {
	if cluster.Proxy != nil {
		c.proxy(cluster.Proxy)
	}
	written := cluster.Registries
	cluster.Registries = nil
	for _, spelled := range slices.Sorted(maps.Keys(written)) {
		if cluster.Registries == nil {
			cluster.Registries = map[string]Registry{}
		}
		name := c.registryName(spelled)
		if _, twice := cluster.Registries[name]; twice {
			c.refuse("registries."+spelled, "%s is given twice", name)
		}
		cluster.Registries[name] = c.registry("registries."+spelled, name, written[spelled])
	}
	cluster.ImageRepository = strings.TrimSuffix(strings.ToLower(cluster.ImageRepository), "/")
	if cluster.ImageRepository != "" && !repository.MatchString(cluster.ImageRepository) {
		c.refuse("imageRepository", "expected HOST[:PORT][/PATH], as at the start of an image's name")
	}
}

func (c *checker) proxy(proxy *Proxy) {
	proxy.URL = c.plainURL("proxy.url", proxy.URL, "http")
	if strings.Count(proxy.URL, "/") > 2 {
		c.refuse("proxy.url", "a proxy's URL has no path")
	}
	proxy.NoProxy = strings.FieldsFunc(strings.ToLower(strings.Join(proxy.NoProxy, ",")), func(r rune) bool { return r == ',' || r == ' ' })
	for _, entry := range proxy.NoProxy {
		if !noProxyEntry.MatchString(entry) {
			c.refuse("proxy.noProxy", "%.80q is not a name, a domain, an address or a CIDR", entry)
		}
	}
	c.loginVariable("proxy.loginFromEnv", proxy.LoginFromEnv)
}

// plainURL returns the URL with a scheme, and with no slash at its end. Its errors never repeat the text, which may have a password.
func (c *checker) plainURL(path, text, defaultScheme string) string {
	text = strings.TrimRight(strings.TrimSpace(text), "/")
	if !strings.Contains(text, "://") {
		text = defaultScheme + "://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		c.refuse(path, "it has a login in it; put USER:PASSWORD into an environment variable, and name that in loginFromEnv")
	case err != nil, parsed.Scheme != "http" && parsed.Scheme != "https", !IsHost(strings.ToLower(parsed.Hostname())),
		!plainPath.MatchString(parsed.Path), strings.ContainsAny(text, "?#%"):
		c.refuse(path, "expected a plain http or https URL")
	default:
		return parsed.Scheme + "://" + strings.ToLower(parsed.Host) + parsed.Path
	}
	return ""
}

func (c *checker) loginVariable(path, name string) {
	if name != "" && !variableName.MatchString(name) {
		c.refuse(path, "expected the name of an environment variable, with no $, and not the login itself")
	}
}

func (c *checker) registryName(spelled string) string {
	name := strings.ToLower(spelled)
	switch name {
	case "*", AnyRegistry:
		return AnyRegistry
	case "index.docker.io", "registry-1.docker.io":
		return "docker.io"
	}
	if !repository.MatchString(name) || strings.Contains(name, "/") {
		c.refuse("registries."+spelled, "expected a registry's HOST[:PORT] as it stands in an image's name, or * for all")
	}
	return name
}

func (c *checker) registry(path, name string, registry Registry) Registry {
	for i, mirror := range registry.Mirrors {
		registry.Mirrors[i] = c.plainURL(fmt.Sprintf("%s.mirrors[%d]", path, i), mirror, "https")
		if registry.Mirrors[i] != "" && slices.Contains(registry.Mirrors[:i], registry.Mirrors[i]) {
			c.refuse(fmt.Sprintf("%s.mirrors[%d]", path, i), "it is given twice")
		}
	}
	forbidsFallback := registry.Fallback != nil && !*registry.Fallback
	if len(registry.Mirrors) == 0 && (name == AnyRegistry || forbidsFallback) {
		c.refuse(path+".mirrors", "at least one is needed")
	}
	c.loginVariable(path+".loginFromEnv", registry.LoginFromEnv)
	return registry
}
