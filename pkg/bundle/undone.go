package bundle

import (
	"encoding/json"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Undone words each way in which a take-over or a replacement makes the live object differ, since
// any of them may undo someone's choice. The text holds no secrets.
func (c *Change) Undone() []string {
	if c.Result == nil || (!c.Foreign() && c.Action != plan.Replace) {
		return nil
	}
	live, result := Masked(c.Live, c.Result)
	before, after := Content(live), Content(result)
	if live.GetKind() == "CustomResourceDefinition" && !reflect.DeepEqual(before["spec"], after["spec"]) {
		return []string{"changes spec"} // A schema differs in hundreds of places.
	}
	found := &comparison{hideValues: live.GetKind() == "ConfigMap" || live.GetKind() == "Secret"}
	found.fields("", before, after)
	return found.lines
}

// comparison collects the differences between two versions of an object.
type comparison struct {
	// hideValues is for data, in whose text a secret cannot be told from the rest. Numbers still show.
	hideValues bool
	lines      []string
}

func (c *comparison) note(words ...string) {
	line := strings.TrimSpace(strings.Join(words, " "))
	c.lines = append(c.lines, strings.ReplaceAll(line, "spec.template.spec.", ""))
}

func (c *comparison) values(path string, before, after any) {
	if reflect.DeepEqual(before, after) || isBookkeeping(path) {
		return
	}
	oldFields, wasObject := fieldsOf(before)
	newFields, isObject := fieldsOf(after)
	oldItems, wasList := before.([]any)
	newItems, isList := after.([]any)
	isEntry := strings.HasSuffix(path, "]")
	switch {
	case before == nil && strings.Contains(path, "metadata."):
		// A further label or annotation undoes nothing.
	case isEntry && after == nil:
		c.note("drops", path)
	case before == nil && (isEntry || isObject):
		c.note("adds", path)
	case wasObject && (isObject || after == nil):
		c.fields(path+".", oldFields, newFields)
	case wasList || isList:
		c.lists(path, oldItems, newItems)
	case after == nil:
		c.note("drops", path, c.shown(before))
	case before == nil:
		c.note("adds", path, c.shown(after))
	case c.shown(before) == "" || c.shown(after) == "":
		c.note("changes", path)
	default:
		c.note("changes", path, "from", c.shown(before), "to", c.shown(after))
	}
}

func (c *comparison) fields(prefix string, before, after map[string]any) {
	for _, key := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		c.values(prefix+key, before[key], after[key])
	}
}

// lists compares items by their names if they have such, and else as wholes. Order does not count.
func (c *comparison) lists(path string, before, after []any) {
	oldItems, oldNamed := byName(before)
	newItems, newNamed := byName(after)
	if oldNamed && newNamed {
		c.fields(path, oldItems, newItems)
		return
	}
	if c.hideValues {
		c.note("changes", path)
		return
	}
	oldTexts, newTexts := itemTexts(path, before), itemTexts(path, after)
	for _, text := range sets.List(oldTexts.Difference(newTexts)) {
		c.note("drops", path, text)
	}
	for _, text := range sets.List(newTexts.Difference(oldTexts)) {
		c.note("adds", path, text)
	}
}

func itemTexts(path string, items []any) sets.Set[string] {
	texts := sets.New[string]()
	if words, found := commandLine(path, items); found {
		for _, flag := range ParseFlags(words) {
			texts.Insert(oneLine(flag.String()))
		}
		return texts
	}
	for _, item := range items {
		texts.Insert(textOf(item))
	}
	return texts
}

func textOf(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	return string(manifest.MustJSON(value))
}

// shown returns a value as the plan prints it, or "" if it is not to be printed.
func (c *comparison) shown(value any) string {
	text := textOf(value)
	isPlain := strings.Trim(text, "0123456789") == "" || text == "true" || text == "false"
	if (c.hideValues && !isPlain) || strings.Contains(text, "\n") {
		return ""
	}
	return Flag{text}.String()
}

// isBookkeeping is true of the marks that we, kubectl and the server put on objects and pods.
func isBookkeeping(path string) bool {
	return strings.Contains(path, "kubectl-machines.dev/") ||
		strings.HasSuffix(path, "kubectl.kubernetes.io/restartedAt") ||
		strings.HasSuffix(path, appsv1.DeprecatedTemplateGeneration)
}

// fieldsOf also looks into JSON text, as a ConfigMap holds it.
func fieldsOf(value any) (fields map[string]any, isObject bool) {
	if text, isText := value.(string); isText {
		err := json.Unmarshal([]byte(text), &fields)
		return fields, err == nil && fields != nil
	}
	fields, isObject = value.(map[string]any)
	return fields, isObject
}

// byName indexes a list as "[NAME]", if each item has a name of its own.
func byName(items []any) (map[string]any, bool) {
	named := map[string]any{}
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if name, hasName := fields["name"].(string); hasName {
			named["["+name+"]"] = item
		}
	}
	return named, len(named) == len(items)
}
