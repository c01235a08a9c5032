package host

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// OldestContainerd is the oldest release that the kubelet can run on.
// Every kubelet needs version 1 of the CRI, and from 1.38 it also needs the call RuntimeConfig.
func (s Software) OldestContainerd() string {
	if s.AtLeast("1.38") {
		return "2.0"
	}
	return "1.6"
}

// RunsOnContainerd reports whether the kubelet can use that release. One that we cannot read passes.
func (s Software) RunsOnContainerd(release string) bool {
	parsed, err := version.ParseGeneric(release)
	return err != nil || parsed.AtLeast(version.MustParseGeneric(s.OldestContainerd()))
}

// TestedContainerd returns the first release of each series that containerd recommends for the
// minor, newest first. The table is that of containerd's RELEASES.md, and its last row stands for later minors.
func (s Software) TestedContainerd() []string {
	switch {
	case s.AtLeast("1.36"):
		return []string{"2.2.0"}
	case s.AtLeast("1.35"):
		return []string{"2.1.5", "1.7.28"}
	case s.AtLeast("1.34"):
		return []string{"2.1.3", "2.0.6", "1.7.28", "1.6.39"}
	case s.AtLeast("1.33"):
		return []string{"2.0.4", "1.7.24", "1.6.36"}
	case s.AtLeast("1.32"):
		return []string{"2.0.1", "1.7.24", "1.6.36"}
	default:
		return []string{"1.7.20", "1.6.34"}
	}
}

// IsTestedOnContainerd reports whether the release is in that table, or later than all of it.
func (s Software) IsTestedOnContainerd(release string) bool {
	parsed, err := version.ParseGeneric(release)
	if err != nil {
		return true
	}
	tested := s.TestedContainerd()
	return parsed.AtLeast(version.MustParseGeneric(tested[0])) || slices.ContainsFunc(tested, func(text string) bool {
		first := version.MustParseGeneric(text)
		return parsed.Major() == first.Major() && parsed.Minor() == first.Minor() && parsed.AtLeast(first)
	})
}
