package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	defaultRegion = "us-east-1"
	// partSize is how much of an upload is in memory. S3's 10,000 parts then hold more than any database.
	partSize = 8 << 20
)

// Keys are those of a bucket.
type Keys struct{ ID, Secret, SessionToken string }

// KeysFromEnv returns the keys in the usual variables. They are zero if neither is set.
func KeysFromEnv() (Keys, error) {
	read := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	keys := Keys{ID: read("AWS_ACCESS_KEY_ID"), Secret: read("AWS_SECRET_ACCESS_KEY"), SessionToken: read("AWS_SESSION_TOKEN")}
	switch {
	case keys.ID == "" && keys.Secret == "":
		return Keys{}, nil
	case keys.ID == "" || keys.Secret == "":
		return Keys{}, plan.Failf(reason.NoS3Keys, "only one of the bucket's two keys is set").Thenf(setKeys)
	default:
		return keys, nil
	}
}

const setKeys = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

func noKeys(location string) error {
	return plan.Failf(reason.NoS3Keys, "there are no keys for %s", location).Thenf(setKeys)
}

// bucket is a Store in S3.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func newBucket(location string, s3 clusterfile.S3) (b bucket, err error) {
	b.name, b.prefix, err = clusterfile.SplitS3(location)
	if err != nil {
		return b, plan.Failf(reason.InvalidSetting, "the s3:// URL: %w", err).Thenf("correct it")
	}
	const setEndpoint = "give a cluster file with backups.s3.endpoint, or set AWS_ENDPOINT_URL; Amazon's is https://s3.REGION.amazonaws.com"
	address := cmp.Or(s3.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if address == "" {
		return b, plan.Failf(reason.InvalidSetting, "nothing says which service has %s", location).Thenf(setEndpoint)
	}
	endpoint, err := clusterfile.ParseS3Endpoint(strings.TrimSpace(address))
	if err != nil {
		return b, plan.Failf(reason.InvalidSetting, "the S3 endpoint: %w", err).Thenf(setEndpoint)
	}
	keys, err := KeysFromEnv()
	if err != nil || keys.ID == "" {
		return b, cmp.Or(err, noKeys(location))
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(keys.ID, keys.Secret, keys.SessionToken),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(s3.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), defaultRegion),
		MaxRetries: 5,
	})
	if err != nil {
		return b, plan.Failf(reason.InvalidSetting, "the S3 endpoint: %w", err).Thenf(setEndpoint)
	}
	return b, nil
}

func (b bucket) Location(name string) string { return "s3://" + path.Join(b.name, b.prefix, name) }

func (b bucket) failed(verb, key string, err error) error {
	location := "s3://" + path.Join(b.name, key)
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return plan.Failf(reason.NotFound, "%s does not exist", location).Thenf(seeList)
	}
	return plan.Failf(reason.StoreFailed, "%s %s at %s: %w", verb, location, b.client.EndpointURL(), err).
		Thenf("check the bucket, its endpoint and region, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
}

func (b bucket) Check(ctx context.Context, _ int64) error {
	_, err := b.sizes(ctx)
	return err
}

func (b bucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.failed("read", key, err)
	}
	return content, nil
}

// put uploads to the final name, since not every service can copy. S3 shows an object only once it is whole.
func (b bucket) put(ctx context.Context, name string, content io.Reader, readBack func(io.Reader) error) error {
	key := path.Join(b.prefix, name)
	// A bucket with object lock insists on the MD5.
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true}
	if _, err := b.client.PutObject(ctx, b.name, key, content, -1, options); err != nil {
		return b.failed("write", key, err)
	}
	stored, err := b.get(ctx, key)
	if err == nil {
		err = readBack(stored)
		_ = stored.Close()
	}
	if err == nil {
		return nil
	}
	cleanup, cancel := plan.CleanupContext(ctx)
	defer cancel()
	return errors.Join(err, b.client.RemoveObject(cleanup, b.name, key, minio.RemoveObjectOptions{}))
}

func (b bucket) sizes(ctx context.Context) (map[string]int64, error) {
	root := strings.TrimPrefix(b.prefix+"/", "/")
	sizes := map[string]int64{}
	for _, options := range []minio.ListObjectsOptions{{Prefix: root}, {Prefix: root + scheduledPrefix, Recursive: true}} {
		for object := range b.client.ListObjectsIter(ctx, b.name, options) {
			if object.Err != nil {
				return nil, b.failed("list", b.prefix, object.Err)
			}
			sizes[strings.TrimPrefix(object.Key, root)] = object.Size
		}
	}
	return sizes, ctx.Err()
}
