package bundle

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

const mask = "***"

// presharedKey is in the JSON text of Flannel's encrypting backends.
var presharedKey = regexp.MustCompile(`(?i)("PSK"\s*:\s*")(?:[^"\\]|\\.)*`)

// Masked returns copies with no secrets, which still show which ones differ. Either may be nil.
func Masked(live, wanted *kube.Object) (_, _ *kube.Object) {
	var before map[string]any
	if live != nil {
		before, _ = live.Object["data"].(map[string]any)
	}
	masked := func(object *kube.Object) *kube.Object {
		if object == nil {
			return nil
		}
		object = object.DeepCopy()
		data, _ := object.Object["data"].(map[string]any)
		switch {
		case object.GetKind() == "Secret":
			maskSecret(data, before)
		case object.GetKind() == "ConfigMap":
			maskConfig(data)
		case IsWorkload(object):
			maskContainers(object.Object)
		}
		return object
	}
	return masked(live), masked(wanted)
}

func maskSecret(data, before map[string]any) {
	for key, value := range data {
		data[key] = mask
		if before[key] != nil && fmt.Sprint(before[key]) != value {
			data[key] = mask + " (changed)"
		}
	}
}

func maskConfig(data map[string]any) {
	for key, value := range data {
		text, _ := value.(string)
		data[key] = presharedKey.ReplaceAllString(text, "${1}"+mask)
		if clusterfile.HoldsSecret(key, text) {
			data[key] = mask
		}
	}
}

// maskContainers hides the secrets in variables and in command lines, wherever those stand.
func maskContainers(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			maskContainers(item)
		}
	case map[string]any:
		name, _ := value["name"].(string)
		if text, _ := value["value"].(string); clusterfile.HoldsSecret(name, text) {
			value["value"] = mask
		}
		for key, field := range value {
			items, _ := field.([]any)
			if words, found := commandLine(key, items); found {
				maskFlags(items, words)
			}
			maskContainers(field)
		}
	}
}

func maskFlags(items []any, words []string) {
	var flags Flags
	for _, flag := range ParseFlags(words) {
		flags = append(flags, flag.masked())
	}
	for i, word := range flags.Words() {
		items[i] = word
	}
}

// commandLine returns the words of a list, if its path ends in command or args.
func commandLine(path string, items []any) (words []string, found bool) {
	for _, item := range items {
		word, _ := item.(string)
		words = append(words, word)
	}
	return words, strings.HasSuffix(path, "command") || strings.HasSuffix(path, "args")
}

// YAML returns an object's content, or nothing for nil.
func YAML(object *kube.Object) ([]byte, error) {
	if object == nil {
		return nil, nil
	}
	text, err := manifest.YAML(Content(object))
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", kube.TargetOf(object), err)
	}
	return text, nil
}
