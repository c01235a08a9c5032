package hack

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

type workflowStep struct {
	Uses, Run string
	With      struct {
		GoVersion   string `json:"go-version"`
		CheckLatest bool   `json:"check-latest"`
	}
}

// releaseStep returns the step of the release workflow whose action or command has that text.
func releaseStep(t *testing.T, text string) workflowStep {
	var workflow struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}
	testenv.Must(t, yaml.Unmarshal([]byte(testenv.ReadFile(t, "../.github/workflows/release.yaml")), &workflow))
	for _, step := range workflow.Jobs["release"].Steps {
		if strings.Contains(step.Uses+step.Run, text) {
			return step
		}
	}
	t.Fatalf("no step has %q", text)
	return workflowStep{}
}

func TestAReleaseIsBuiltWithTheLatestPatchOfGo(t *testing.T) {
	minor := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(testenv.ReadFile(t, "../go.mod"))[1]
	setup := releaseStep(t, "setup-go").With
	testenv.Equal(t, "the version", setup.GoVersion, minor+".x")
	testenv.Equal(t, "check-latest", setup.CheckLatest, true)
}

func TestAReleaseCandidateIsAPrerelease(t *testing.T) {
	for tag, want := range map[string]string{"v1.0.0-rc.1": "--prerelease=true", "v1.0.0": "--prerelease=false"} {
		shell := exec.CommandContext(t.Context(), "sh", "-ec", `gh() { echo "$@"; }; `+releaseStep(t, "gh release").Run)
		shell.Env = append(os.Environ(), "GITHUB_REF_NAME="+tag)
		output, err := shell.Output()
		testenv.Must(t, err)
		testenv.Contains(t, string(output), want)
	}
}
