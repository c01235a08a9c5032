package encryption

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Stage is how far a rotation has brought a config. Later releases keep reading these words.
type Stage string

// The stages. An API server reads all that one at a neighbouring stage writes, so each has to end everywhere before the next begins.
const (
	// Added means that the new key reads.
	Added Stage = "added"
	// Promoted means that it writes too. The objects are rewritten after this stage.
	Promoted Stage = "promoted"
	// Finished means that the old keys are gone.
	Finished Stage = "finished"
)

func stages() []Stage { return []Stage{Added, Promoted, Finished} }

// next returns the stage that follows. After the last one comes a new rotation.
func (s Stage) next() Stage {
	all := stages()
	return all[(slices.Index(all, s)+1)%len(all)]
}

// At returns the config at a stage of the rotation to a key. Resources that are not encrypted stay so.
func (c Config) At(stage Stage, key Key) Config {
	staged := Config{Stage: stage, NewKey: key}
	for _, group := range c.Groups {
		if group.isEncrypted() {
			group.Keys = keysAt(stage, key, group.Keys)
		}
		staged.Groups = append(staged.Groups, group)
	}
	return staged
}

func keysAt(stage Stage, newKey Key, keys []Key) []Key {
	others := slices.DeleteFunc(slices.Clone(keys), func(key Key) bool {
		return key == newKey || stage == Finished && key.Provider != Identity
	})
	if stage == Added && len(others) > 0 {
		return slices.Insert(others, 1, newKey)
	}
	return slices.Insert(others, 0, newKey)
}

// follows reports whether the config is one stage ahead of the other.
func (c Config) follows(other Config) bool {
	sameRotation := c.Stage == Added || c.NewKey == other.NewKey
	return sameRotation && c.equal(other.At(other.Stage.next(), c.NewKey))
}

// newKey keeps the provider, since someone may have had to choose it. All of them take 32 bytes.
func newKey(provider Provider, now time.Time) Key {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	// A value in etcd names its key, so a name must never come back with another secret.
	name := "key-" + now.UTC().Format("20060102") + "-" + strings.ToLower(rand.Text()[:6])
	return Key{provider, name, base64.StdEncoding.EncodeToString(secret)}
}

// Copies are the configs of all control planes.
type Copies []Copy

// furthest returns the config that the others have, or are one stage behind.
func (copies Copies) furthest() (Config, error) {
	ahead := copies[0]
	for _, c := range copies {
		if c.Config.follows(ahead.Config) {
			ahead = c
		}
	}
	for _, c := range copies {
		if !ahead.Config.equal(c.Config) && !ahead.Config.follows(c.Config) {
			return Config{}, plan.Failf(reason.KeysDiffer, "%s differs between %s and %s, and not as a rotation would leave it", c.Path, ahead.Host, c.Host).
				Thenf("give every control plane the same file, with all the keys that any of them has, and restart the API servers one by one")
		}
	}
	return ahead.Config, nil
}

// halfDone reports whether a rotation has brought some host to that config, and has more to do.
func (copies Copies) halfDone(furthest Config) bool {
	if furthest.Stage == Finished {
		return slices.ContainsFunc(copies, func(c Copy) bool { return !c.Uses(furthest) })
	}
	return furthest.Stage != ""
}

// CheckSettled returns an error if the configs differ, or if a rotation is half done.
func (copies Copies) CheckSettled() error {
	if len(copies) == 0 {
		return nil
	}
	furthest, err := copies.furthest()
	if err != nil || !copies.halfDone(furthest) {
		return err
	}
	return plan.Failf(reason.RotationUnfinished, "the rotation to the encryption key %s has not finished", furthest.NewKey).
		Thenf("run `kubectl machines cluster rotate-key`")
}

// Rotation is what is left to do.
type Rotation struct {
	// Configs are those that every API server has to use, one after the other. The last is Finished.
	Configs []Config
	// Resumed is set if an earlier run has made the key.
	Resumed bool
}

// NewKey returns the key that will be left.
func (r Rotation) NewKey() Key { return r.Configs[0].NewKey }

// Rotation returns the rest of a half-done rotation, or else a new one.
func (copies Copies) Rotation(now time.Time) (Rotation, error) {
	config, err := copies.furthest()
	if err != nil {
		return Rotation{}, err
	}
	r := Rotation{Resumed: copies.halfDone(config)}
	if !r.Resumed {
		config = config.At(Added, newKey(config.keys()[0].Provider, now))
		err = copies.checkLoaded()
	}
	r.Configs = []Config{config}
	for config.Stage != Finished {
		config = config.At(config.Stage.next(), config.NewKey)
		r.Configs = append(r.Configs, config)
	}
	return r, err
}

// checkLoaded refuses to restart an API server that may hold the only copy of a key.
func (copies Copies) checkLoaded() error {
	for _, c := range copies {
		if c.Stale {
			return plan.Failf(reason.KeysDiffer, "%s on %s has changed since the API server loaded it", c.Path, c.Host).
				Thenf("make sure that the file still has every key that is in use, and restart that API server")
		}
	}
	return nil
}
