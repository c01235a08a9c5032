// Package s3server runs SeaweedFS, a real S3 server that checks signatures.
package s3server

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// The server's only bucket, and the only keys that it takes. The secret has characters that need quoting.
const (
	Bucket    = "backups"
	AccessKey = "test-access-key"
	SecretKey = `test/secret+key"with\odd$characters`
)

// Server is a running server.
type Server struct {
	// Endpoint is its URL.
	Endpoint string

	t      testing.TB
	client *minio.Client
}

// Start runs a server at that address until the test ends. It skips the test if SeaweedFS cannot be had.
func Start(t testing.TB, address string) *Server {
	t.Helper()
	testenv.Slow(t)
	program, err := apiserver.Fetch(t.Context(), "seaweedfs.sh")
	if err != nil {
		t.Skipf("needs SeaweedFS, which hack/seaweedfs.sh fetches with micromamba: %v", err)
	}
	dir := t.TempDir()
	config := testenv.WriteFile(t, "s3.json", fmt.Sprintf(
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Write"]}]}`,
		AccessKey, SecretKey))
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-master.electionTimeout=1s",
		"-s3", "-s3.config=" + config, "-s3.ip.bind=" + address, "-s3.port.iceberg=0",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	var log testenv.Buffer
	weed := exec.CommandContext(t.Context(), program, args...)
	weed.Dir = dir
	weed.Env = []string{"HOME=" + dir}
	weed.Stderr = &log
	testenv.Must(t, weed.Start())
	t.Cleanup(func() {
		_ = weed.Wait() // The test's context has killed it, so it has left its sockets.
		for _, port := range ports {
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	})

	host := net.JoinHostPort(address, ports[0])
	s := &Server{Endpoint: "http://" + host, t: t}
	s.client, err = minio.New(host, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	testenv.Must(t, err)
	if err := wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, 3*time.Minute, true, s.takesObjects); err != nil {
		t.Fatalf("SeaweedFS has not started: %v\n%s", err, log.String())
	}
	return s
}

func freePorts(t testing.TB, n int) (ports []string) {
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		defer func() { _ = listener.Close() }()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func (s *Server) takesObjects(ctx context.Context) (bool, error) {
	_ = s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // An earlier try may have made it.
	if _, err := s.client.PutObject(ctx, Bucket, "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{}); err != nil {
		return false, nil
	}
	return true, s.client.RemoveObject(ctx, Bucket, "probe", minio.RemoveObjectOptions{})
}

// Vars returns the environment in which the plugin has the keys.
func (s *Server) Vars() map[string]string {
	return map[string]string{"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey, "AWS_SESSION_TOKEN": ""}
}

// Put stores an object.
func (s *Server) Put(key, content string) {
	s.t.Helper()
	_, err := s.client.PutObject(s.t.Context(), Bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	testenv.Must(s.t, err)
}

// Download returns the path of a copy of an object.
func (s *Server) Download(key string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), filepath.Base(key))
	testenv.Must(s.t, s.client.FGetObject(s.t.Context(), Bucket, key, path, minio.GetObjectOptions{}))
	return path
}

// Keys lists the objects that start with the prefix, in order.
func (s *Server) Keys(prefix string) (keys []string) {
	s.t.Helper()
	for object := range s.client.ListObjectsIter(s.t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		testenv.Must(s.t, object.Err)
		keys = append(keys, object.Key)
	}
	return testenv.Sorted(keys)
}
