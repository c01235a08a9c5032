//go:build !unix

package convert

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a new file inherits its directory's permissions.
func keepOwner(*os.File, fs.FileInfo) {}
