// Package encryption reads the API servers' encryption config, and replaces its key in stages that keep every object readable.
package encryption

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Provider is a way to store a value, by its name in the config.
type Provider string

// The providers whose keys are in the config, and the one that stores values as they are.
const (
	Secretbox Provider = "secretbox"
	AESCBC    Provider = "aescbc"
	AESGCM    Provider = "aesgcm"
	Identity  Provider = "identity"
)

// Key is one key of a provider. That of Identity has no name and no secret.
type Key struct {
	Provider     Provider
	Name, Secret string
}

// String leaves out the secret.
func (k Key) String() string { return cmp.Or(k.Name, string(k.Provider)) }

// encryptedPrefix starts every encrypted value in etcd.
const encryptedPrefix = "k8s:enc:"

// prefix starts each value in etcd that is encrypted with the key.
func (k Key) prefix() string { return fmt.Sprintf("%s%s:v1:%s:", encryptedPrefix, k.Provider, k.Name) }

// Group is resources that share their keys. The first key writes, and all of them read.
type Group struct {
	Resources []string
	Keys      []Key
}

func (g Group) isEncrypted() bool { return g.Keys[0].Provider != Identity }

// Config is an EncryptionConfiguration, and how far the last rotation has brought it.
type Config struct {
	Groups []Group
	// Stage and NewKey are zero unless a rotation has written the file.
	Stage  Stage
	NewKey Key
}

// stageComment starts the first line of a file that a rotation has written. The stage is in the file, so that the two change
// together. The keys alone would not tell: an old key behind a new one looks like a new key behind an old one.
const stageComment = "# kubectl-machines rotate-key: "

var stageLine = regexp.MustCompile(`^` + stageComment + `(\w+) (\S+)\n`)

func unsupported(format string, args ...any) *plan.Problem {
	return plan.Failf(reason.UnsupportedEncryption, format, args...)
}

const rotateByHand = `rotate the key by hand, as Kubernetes' manual says under "Encrypting Confidential Data at Rest"`

// Parse reads a config, and refuses one whose key we cannot rotate.
func Parse(text []byte) (Config, error) {
	var file apiserverv1.EncryptionConfiguration
	// The parser's own error may quote a key.
	if yaml.UnmarshalStrict(text, &file) != nil || len(file.Resources) == 0 {
		return Config{}, unsupported("it is no EncryptionConfiguration, or has a field that this release does not know").
			Thenf("fix the file before the API server restarts, or update the plugin")
	}
	var c Config
	for _, entry := range file.Resources {
		group, err := parseGroup(entry)
		if err != nil {
			return Config{}, err
		}
		c.Groups = append(c.Groups, group)
	}
	if len(c.Resources()) == 0 {
		return Config{}, notEncrypted("it has no key")
	}
	return c.withStageOf(text), nil
}

func notEncrypted(cause string) error {
	return plan.Failf(reason.NotEncrypted, "%s, so there is none to rotate", cause).
		Thenf(`turn encryption on first, as Kubernetes' manual says under "Encrypting Confidential Data at Rest"`)
}

func parseGroup(entry apiserverv1.ResourceConfiguration) (Group, error) {
	g := Group{Resources: entry.Resources}
	names := strings.Join(g.Resources, ", ")
	for _, provider := range entry.Providers {
		if provider.KMS != nil {
			return Group{}, unsupported("%s are encrypted by the KMS plugin %s", names, provider.KMS.Name).Thenf("rotate the key in that KMS")
		}
		g.Keys = append(g.Keys, keysOf(provider)...)
	}
	switch {
	case len(g.Keys) == 0:
		return Group{}, unsupported("%s have no provider", names).Thenf("fix the file before the API server restarts")
	case !g.isEncrypted() && len(g.Keys) > 1:
		return Group{}, unsupported("identity is the first provider for %s, so they are written in plain text", names).
			Thenf("move identity behind the key on every control plane and restart the API servers, or finish turning encryption off")
	case g.isEncrypted() && strings.Contains(names, "*"):
		return Group{}, unsupported("it encrypts %s, and only resources that are named can be rewritten", names).Thenf(rotateByHand)
	}
	return g, nil
}

func keysOf(provider apiserverv1.ProviderConfiguration) (keys []Key) {
	add := func(kind Provider, listed []apiserverv1.Key) {
		for _, key := range listed {
			keys = append(keys, Key{kind, key.Name, key.Secret})
		}
	}
	switch {
	case provider.Secretbox != nil:
		add(Secretbox, provider.Secretbox.Keys)
	case provider.AESCBC != nil:
		add(AESCBC, provider.AESCBC.Keys)
	case provider.AESGCM != nil:
		add(AESGCM, provider.AESGCM.Keys)
	case provider.Identity != nil:
		keys = []Key{{Provider: Identity}}
	}
	return keys
}

// withStageOf adds the stage that the file's comment names, unless someone has changed the keys since.
func (c Config) withStageOf(text []byte) Config {
	match := stageLine.FindStringSubmatch(string(text))
	if match == nil {
		return c
	}
	for _, key := range c.keys() {
		stage := Stage(match[1])
		if key.Name == match[2] && slices.Contains(stages(), stage) && c.At(stage, key).sameKeys(c) {
			return c.At(stage, key)
		}
	}
	return c
}

func (c Config) sameKeys(other Config) bool {
	return slices.EqualFunc(c.Groups, other.Groups, func(a, b Group) bool {
		return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Keys, b.Keys)
	})
}

func (c Config) equal(other Config) bool {
	return c.Stage == other.Stage && c.NewKey == other.NewKey && c.sameKeys(other)
}

// keys returns every key that has a secret. The first one writes.
func (c Config) keys() (keys []Key) {
	for _, group := range c.Groups {
		keys = append(keys, group.Keys...)
	}
	return slices.DeleteFunc(keys, func(key Key) bool { return key.Provider == Identity })
}

// Resources returns those that are encrypted, each as PLURAL or PLURAL.GROUP.
func (c Config) Resources() (resources []string) {
	for _, group := range c.Groups {
		if group.isEncrypted() {
			resources = append(resources, group.Resources...)
		}
	}
	return resources
}

// Text returns the config as a file.
func (c Config) Text() string {
	var file apiserverv1.EncryptionConfiguration
	file.APIVersion = apiserverv1.SchemeGroupVersion.String()
	file.Kind = "EncryptionConfiguration"
	for _, group := range c.Groups {
		file.Resources = append(file.Resources, apiserverv1.ResourceConfiguration{Resources: group.Resources, Providers: providersOf(group.Keys)})
	}
	text, _ := yaml.Marshal(file) // Plain structs always marshal.
	if c.Stage == "" {
		return string(text)
	}
	return fmt.Sprintf("%s%s %s\n%s", stageComment, c.Stage, c.NewKey.Name, text)
}

// providersOf puts neighbours with the same provider into one entry.
func providersOf(keys []Key) (providers []apiserverv1.ProviderConfiguration) {
	for len(keys) > 0 {
		kind := keys[0].Provider
		var listed []apiserverv1.Key
		for ; len(keys) > 0 && keys[0].Provider == kind; keys = keys[1:] {
			listed = append(listed, apiserverv1.Key{Name: keys[0].Name, Secret: keys[0].Secret})
		}
		var provider apiserverv1.ProviderConfiguration
		switch kind {
		case Secretbox:
			provider.Secretbox = &apiserverv1.SecretboxConfiguration{Keys: listed}
		case AESCBC:
			provider.AESCBC = &apiserverv1.AESConfiguration{Keys: listed}
		case AESGCM:
			provider.AESGCM = &apiserverv1.AESConfiguration{Keys: listed}
		case Identity:
			provider.Identity = &apiserverv1.IdentityConfiguration{}
		}
		providers = append(providers, provider)
	}
	return providers
}
