//go:build unix

package convert_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestInPlaceKeepsTheOwner(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can make a file that is someone else's")
	}
	path := testenv.WriteFile(t, "workers.yaml", deployment)
	testenv.Must(t, os.Chown(path, 1234, 5678))
	suite.Offline(t).Run("convert", "-f", path, "--in-place").Exits(0)
	testenv.Equal(t, "the file", testenv.ReadFile(t, path), converted(deployment))

	var stat syscall.Stat_t
	testenv.Must(t, syscall.Stat(path, &stat))
	testenv.Equal(t, "owner and group", []uint32{stat.Uid, stat.Gid}, []uint32{1234, 5678})
}
