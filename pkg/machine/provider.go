package machine

import (
	"fmt"
	"strings"
)

// Hetzner is the one provider whose servers we can retag.
const Hetzner = "hetzner"

// HetznerUIDLabel is the server label that holds the Machine's UID.
const HetznerUIDLabel = "machine-uid"

// Provider is the cloud part of a Machine's spec, wherever that is kept.
type Provider struct {
	// Name is empty if the spec names none.
	Name string
	spec node
}

// ProviderOf returns the provider of a Machine or template, in the old form or the new.
func ProviderOf(object map[string]any) Provider {
	spec := machineSpec(object)
	value := providerField(spec).child("value")
	if KindOf(object) == LegacyKind() {
		value = spec.child("providerConfig")
	}
	return Provider{Name: strings.ToLower(value.child("cloudProvider").text()), spec: value.child("cloudProviderSpec")}
}

func providerField(spec node) node {
	if current := spec.child("providerSpec"); len(current.fields()) > 0 {
		return current
	}
	return spec.child("providerConfig")
}

// Setting is a string in a provider's spec, given in place or by reference.
type Setting struct {
	Value string
	// A Secret wins over a ConfigMap, and that over Value.
	Secret, ConfigMap *KeyRef
	// Ignored is set when a reference lacks one of its parts, which the controller passes over.
	Ignored bool

	field node
	// literal is where Value is kept: the field itself, or its "value".
	literal node
}

// KeyRef points at a key of a Secret or ConfigMap.
type KeyRef struct{ Namespace, Name, Key string }

func (s Setting) isReference() bool { return s.Secret != nil || s.ConfigMap != nil }

// Setting reads a field of the provider's spec, in any of its forms.
func (p Provider) Setting(key string) (Setting, error) {
	field := p.spec.child(key)
	setting := Setting{field: field, literal: field}
	if field.fields() != nil {
		setting.literal = field.child("value")
		setting.Secret = setting.reference(field.child("secretKeyRef"))
		setting.ConfigMap = setting.reference(field.child("configMapKeyRef"))
	}
	switch value := setting.literal.value.(type) {
	case nil:
	case string, int64:
		setting.Value = strings.TrimSpace(fmt.Sprint(value))
	default:
		return setting, malformed(field, "text or a reference")
	}
	return setting, nil
}

func (s *Setting) reference(n node) *KeyRef {
	ref := KeyRef{Namespace: n.child("namespace").text(), Name: n.child("name").text(), Key: n.child("key").text()}
	if ref.Namespace == "" || ref.Name == "" || ref.Key == "" {
		s.Ignored = s.Ignored || ref != KeyRef{}
		return nil
	}
	return &ref
}

// Retag says what makes the controller find a server under a new Machine UID. It is empty for
// a provider that finds servers in another way.
func (p Provider) Retag(oldUID, newUID string) (instruction string, known bool) {
	set := func(what string) (string, bool) { return fmt.Sprintf("set %s=%s", what, newUID), true }
	replace := func(prefix string) (string, bool) {
		return fmt.Sprintf("replace the server's tag %s%s with %s%s", prefix, oldUID, prefix, newUID), true
	}
	switch p.Name {
	case Hetzner:
		return set("the server label " + HetznerUIDLabel)
	case "aws":
		return set("the instance tag Machine-UID")
	case "azure":
		return set("on the VM, its disks, its NIC and its public IPs the tag Machine-UID")
	case "alibaba":
		return set("the instance tag machine_uid")
	case "gce":
		return set("the instance label machine_uid")
	case "openstack":
		return set("the server metadata machine-uid")
	case "opennebula":
		return set("the context key K8S_MACHINE_UID")
	case "equinixmetal", "packet":
		return replace("kubermatic-machine-controller:machine-uid:")
	case "digitalocean", "linode", "scaleway", "vultr":
		return replace("")
	case "vsphere", "nutanix", "kubevirt", "vmware-cloud-director", "anexia", "baremetal", "edge", "external", "fake":
		return "", true
	default:
		return "", false
	}
}
