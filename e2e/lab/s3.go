//go:build e2e

package lab

import (
	"maps"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/s3server"
)

// StartS3 runs an S3 server that hosts can reach, until the test ends, and gives the user its keys.
// A host has to be running, since the gateway has its address only then.
func (u *User) StartS3() *s3server.Server {
	u.T.Helper()
	server := s3server.Start(u.T, Gateway)
	maps.Copy(u.Vars, server.Vars())
	return server
}
