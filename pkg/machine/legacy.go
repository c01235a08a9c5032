package machine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

func (c *Change) fromLegacy(object map[string]any) error {
	root := node{value: object}
	meta, spec := root.child("metadata"), root.child("spec")
	config, annotations := spec.child("providerConfig"), meta.child("annotations")
	switch {
	case meta.fields() == nil:
		return malformed(meta, "an object")
	case annotations.value != nil && annotations.fields() == nil:
		return malformed(annotations, "an object")
	case config.child("cloudProvider").text() == "":
		return malformed(config, "an object that names its cloudProvider")
	}

	c.set(root.child("apiVersion"), Kind(KindMachine).GroupVersion().String())
	if namespace := meta.child("namespace"); namespace.text() != LegacyNamespace {
		c.set(namespace, LegacyNamespace)
	}
	for _, key := range serverMetadata() {
		c.remove(meta.child(key))
	}
	c.describe("%s to %s in %s", LegacyGroup, Group, LegacyNamespace)
	if err := c.parkLegacyFields(spec, annotations); err != nil {
		return err
	}
	c.remove(spec.child("providerSpec")) // It can only be null.
	c.Edits = append(c.Edits, Edit{Op: Nest, Path: config.path, Name: "value"})
	c.rename(config, "providerSpec")
	return nil
}

// serverMetadata returns the keys of metadata that the API server sets on a new object.
func serverMetadata() []string {
	return []string{"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"}
}

// parkLegacyFields moves the fields that the new API lacks into an annotation.
func (c *Change) parkLegacyFields(spec, annotations node) error {
	parked := map[string]any{}
	roles, versions := spec.child("roles"), spec.child("versions")
	runtime := versions.child("containerRuntime")
	c.remove(roles)
	if runtime.present && len(versions.fields()) == 1 {
		c.remove(versions)
	} else {
		c.remove(runtime)
	}
	if roles.value != nil {
		parked["roles"] = roles.value
	}
	if runtime.value != nil {
		parked["containerRuntime"] = runtime.value
	}
	if len(parked) == 0 {
		return nil
	}

	encoded, err := json.Marshal(parked)
	if err != nil {
		return err
	}
	if annotations.value == nil {
		c.set(annotations, map[string]any{LegacyFieldsAnnotation: string(encoded)})
	} else {
		c.set(annotations.child(LegacyFieldsAnnotation), string(encoded))
	}
	c.describe("%s to an annotation", strings.Join(slices.Sorted(maps.Keys(parked)), " and "))
	return nil
}
