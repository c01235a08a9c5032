package etcd

import "fmt"

// Bytes is a size.
type Bytes int64

func (b Bytes) String() string {
	if b >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(b)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(b)/(1<<20))
}

// Database is a member's file of data. Scripts read it as JSON. It is zero if the member has not answered.
type Database struct {
	// Size is that of the file, and what the quota applies to.
	Size Bytes `json:"size"`
	// InUse is the part that holds data, and the history that has not been compacted yet.
	InUse Bytes `json:"inUse"`
	// Quota is zero if there is none.
	Quota Bytes `json:"quota,omitempty"`
}

func (d Database) String() string {
	switch {
	case d.Size == 0:
		return ""
	case d.Quota == 0:
		return d.Size.String()
	default:
		return fmt.Sprintf("%s of %s", d.Size, d.Quota)
	}
}

// exceeds reports whether the file takes more than so many percent of its quota.
func (d Database) exceeds(percent Bytes) bool { return d.Quota > 0 && d.Size*100 > d.Quota*percent }

// NearlyFull reports whether it is time to warn.
func (d Database) NearlyFull() bool { return d.exceeds(80) }

// Fragmented reports whether a defragmentation is worth its pause: it would free a tenth of the file, and some megabytes.
func (d Database) Fragmented() bool { return d.Size-d.InUse > max(d.Size/10, 8<<20) }

// shrinkAdvice is the next action for a database that is full of live data.
const shrinkAdvice = "delete objects that you do not need, or raise --quota-backend-bytes in /etc/kubernetes/manifests/etcd.yaml on one control plane after the other"

// SpaceWarnings has a line for each member whose database is nearly full.
func (m Members) SpaceWarnings() (warnings []string) {
	if m.HasAlarm(NoSpace) {
		return nil // That is a problem of its own.
	}
	for _, member := range m {
		next := shrinkAdvice
		if member.Database.Fragmented() {
			next = "run `kubectl machines cluster defragment`"
		}
		if member.Database.NearlyFull() {
			warnings = append(warnings, fmt.Sprintf("etcd's database on %s takes %s, and writes stop when it is full; %s", member, member.Database, next))
		}
	}
	return warnings
}
