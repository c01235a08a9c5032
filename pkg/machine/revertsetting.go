package machine

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// hetznerSetting is a setting that a migration may change, which is kept under one or more keys.
type hetznerSetting struct {
	keys []string
	// convert makes the change that the saved object got, as far as the live one tells.
	convert func(c *Change, saved Saved, live map[string]any) error
	// flag returns the flag that leads from one provider to the other. It may be empty.
	flag func(from, to Provider) string
}

func placeSetting() hetznerSetting {
	return hetznerSetting{
		keys: []string{"datacenter", "location"},
		convert: func(c *Change, saved Saved, live map[string]any) error {
			// machine-controller's webhook converts whatever is written, and leaves an empty datacenter behind.
			byAdmission := ProviderOf(live).spec.child("datacenter").value == ""
			if !saved.Rules.Location && !byAdmission {
				return nil
			}
			return c.toLocation(ProviderOf(saved.Object), saved.Rules.Datacenters)
		},
		flag: func(from, to Provider) string {
			return mappingFlag("--datacenter", from.text("datacenter"), to.text("location"))
		},
	}
}

func typeSetting() hetznerSetting {
	return hetznerSetting{
		keys: []string{"serverType"},
		convert: func(c *Change, saved Saved, _ map[string]any) error {
			return c.toServerType(ProviderOf(saved.Object), saved.Rules.ServerTypes, true)
		},
		flag: func(from, to Provider) string {
			return mappingFlag("--server-type", from.text("serverType"), to.text("serverType"))
		},
	}
}

func mappingFlag(flag, from, to string) string {
	if from == "" || to == "" {
		return ""
	}
	return flag + " " + shellescape.Quote(from+"="+to)
}

// text returns a setting that is given in place, in lower case. It is empty for any other.
func (p Provider) text(key string) string {
	setting, err := p.Setting(key)
	if err != nil || setting.isReference() {
		return ""
	}
	return strings.ToLower(setting.Value)
}

// read describes the setting, in the same words for all forms that mean the same.
func (s hetznerSetting) read(object map[string]any) string {
	provider := ProviderOf(object)
	var parts []string
	for _, key := range s.keys {
		switch setting, err := provider.Setting(key); {
		case err != nil || setting.isReference():
			parts = append(parts, key+" by reference")
		case setting.Value != "":
			parts = append(parts, key+" "+strings.ToLower(setting.Value))
		}
	}
	if len(parts) == 0 {
		return "no " + strings.Join(s.keys, " or ")
	}
	return strings.Join(parts, " and ")
}

// transition is what one migration did to a setting.
type transition struct {
	saved         Saved
	before, after string
}

func (s hetznerSetting) transitions(live map[string]any, history []Saved) []transition {
	var transitions []transition
	for _, saved := range history {
		var change Change
		// A setting that could not be converted was left alone.
		if ProviderOf(saved.Object).Name != Hetzner || s.convert(&change, saved, live) != nil || len(change.Edits) == 0 {
			continue
		}
		after := runtime.DeepCopyJSON(saved.Object)
		Apply(after, change.Edits)
		transitions = append(transitions, transition{saved: saved, before: s.read(saved.Object), after: s.read(after)})
	}
	return transitions
}

// revertSetting gives the object the setting that it had before the first migration that changed it.
func (c *Change) revertSetting(s hetznerSetting, object map[string]any, history []Saved) (reverted bool, err error) {
	live, transitions := s.read(object), s.transitions(object, history)
	if len(transitions) == 0 {
		return false, s.refuseUnexplained(object, history)
	}
	first := transitions[0]
	if live == first.before {
		return false, nil
	}
	traced := live
	for _, step := range slices.Backward(transitions) {
		if traced == step.after {
			traced = step.before
		}
	}
	if traced != first.before {
		return false, plan.Failf(reason.ChangedSince, "the migration changed %s to %s, but now it has %s", first.before, first.after, live).
			Thenf("if a later migration did that, add its backup; otherwise take that change back first")
	}
	for _, key := range s.keys {
		ProviderOf(object).spec.copyChild(ProviderOf(first.saved.Object).spec, key)
	}
	c.describe("%s to %s", live, first.before)
	return true, nil
}

// refuseUnexplained returns a problem if the setting has changed, and a run whose flags we do not know may have done it.
func (s hetznerSetting) refuseUnexplained(object map[string]any, history []Saved) error {
	live := s.read(object)
	for _, saved := range history {
		before := s.read(saved.Object)
		if !saved.Guessed || before == live || ProviderOf(saved.Object).Name != Hetzner {
			continue
		}
		advice := "take that change back first"
		if flag := s.flag(ProviderOf(saved.Object), ProviderOf(object)); flag != "" {
			advice = "if the migration did that, add its flag: " + flag
		}
		return plan.Failf(reason.ChangedSince, "it had %s and now has %s, and the backup does not record the migration's flags", before, live).
			Thenf("%s", advice)
	}
	return nil
}
