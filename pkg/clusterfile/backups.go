package clusterfile

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"filippo.io/age"
	"filippo.io/age/agessh"
)

// DefaultKeep is how many scheduled archives stay if the file does not say.
const DefaultKeep = 14

// Backups says who can read the cluster's archives, where they go, and when they are made.
type Backups struct {
	Recipients []string `json:"recipients,omitempty" doc:"The age or SSH public keys that archives are encrypted to. At least one is needed"`
	To         string   `json:"to" doc:"s3://BUCKET/PREFIX, or a directory. With a schedule, the directory is on a separate mount of the control planes"`
	S3         S3       `json:"s3,omitzero"`
	Schedule   string   `json:"schedule,omitempty" doc:"A systemd calendar expression, such as daily, in UTC unless it names a zone. The cluster makes one archive a period"`
	Keep       *int     `json:"keep,omitempty" doc:"How many scheduled archives stay. Default 14"`
}

// S3 says where a bucket is. Its keys come from the environment.
type S3 struct {
	Endpoint string `json:"endpoint,omitempty" doc:"The service's URL, without the bucket. Default without a schedule: AWS_ENDPOINT_URL. The keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"`
	Region   string `json:"region,omitempty" doc:"Default us-east-1, or without a schedule AWS_REGION"`
}

// IsScheduled reports whether the control planes make backups by themselves. It may be called on nil.
func (b *Backups) IsScheduled() bool { return b != nil && b.Schedule != "" }

// S3Settings returns the file's, or none. It may be called on nil.
func (b *Backups) S3Settings() S3 {
	if b == nil {
		return S3{}
	}
	return b.S3
}

// IsS3 reports whether a location is an s3:// URL.
func IsS3(location string) bool { return strings.HasPrefix(strings.ToLower(location), "s3://") }

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	regionName = regexp.MustCompile(`^[A-Za-z0-9_-]*$`)
	// calendar has the characters of systemd's expressions. Only a host's systemd can judge the rest.
	calendar = regexp.MustCompile(`^[A-Za-z0-9*][A-Za-z0-9 *:,./~_+-]*$`)
	crontab  = regexp.MustCompile(`^(@\w+|[0-9*/,-]+( +[\w*/,?-]+){4,5})$`)
)

// SplitS3 returns the bucket of an s3:// URL, and the rest with no slash at either end.
func SplitS3(location string) (bucket, key string, err error) {
	bucket, key, _ = strings.Cut(location[len("s3://"):], "/")
	key = strings.Trim(key, "/")
	if !bucketName.MatchString(bucket) {
		return "", "", errors.New("expected s3://BUCKET/PREFIX, with no login or port in it")
	}
	isOdd := func(part string) bool { return part == "" || part == "." || part == ".." }
	if key != "" && slices.ContainsFunc(strings.Split(key, "/"), isOdd) {
		return "", "", errors.New("no part of its path may be empty, or only dots")
	}
	return bucket, key, nil
}

// ParseS3Endpoint reads the URL of an S3 service. A bare name means https.
func ParseS3Endpoint(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	text = strings.ToLower(strings.TrimRight(text, "/"))
	endpoint, err := url.Parse(text)
	if err != nil || !IsHost(endpoint.Hostname()) || text != "https://"+endpoint.Host && text != "http://"+endpoint.Host {
		return nil, errors.New("expected a URL such as https://s3.example.com, with no login, bucket or path in it")
	}
	return endpoint, nil
}

// ParseRecipient reads an age or SSH public key. Its error never repeats the text, which may be a private key.
func ParseRecipient(text string) (age.Recipient, error) {
	text = strings.TrimSpace(text)
	switch upper := strings.ToUpper(text); {
	case strings.Contains(upper, "AGE-SECRET-KEY-"), strings.Contains(upper, "PRIVATE KEY"):
		return nil, errors.New("this is a private key; give its public half, which `age-keygen -y` prints or the .pub file has")
	case strings.ContainsAny(text, "\r\n"):
		return nil, errors.New("it has several lines; give each key by itself")
	case strings.HasPrefix(text, "age1"):
		if recipients, err := age.ParseRecipients(strings.NewReader(text)); err == nil { //nolint:staticcheck // The kind of key is the user's choice.
			return recipients[0], nil
		}
		return nil, errors.New("it is mistyped, or the key of an age plugin, which cannot be used")
	case strings.HasPrefix(text, "ssh-"):
		return agessh.ParseRecipient(text) //nolint:staticcheck // As above.
	default:
		return nil, errors.New("expected the key itself, which starts with age1, ssh-ed25519 or ssh-rsa")
	}
}

func (c *checker) backups(cluster *Cluster) {
	b := cluster.Backups
	if !cluster.HasNodes() {
		c.refuse("backups", "it needs hosts or a hetzner section")
	}
	c.recipients(b)
	c.destination(b)
	c.schedule(b)
}

func (c *checker) recipients(b *Backups) {
	if len(b.Recipients) == 0 {
		c.refuse("backups.recipients", "at least one is needed, since every archive is encrypted; `age-keygen` makes a key")
	}
	postQuantum := 0
	for i, text := range b.Recipients {
		b.Recipients[i] = strings.TrimSpace(text)
		recipient, err := ParseRecipient(text)
		if err != nil {
			c.refuse(fmt.Sprintf("backups.recipients[%d]", i), "%v", err)
		}
		if _, is := recipient.(*age.HybridRecipient); is {
			postQuantum++
		}
	}
	if postQuantum > 0 && postQuantum < len(b.Recipients) {
		c.refuse("backups.recipients", "age does not mix post-quantum keys with others")
	}
}

func (c *checker) destination(b *Backups) {
	b.To = strings.TrimSpace(b.To)
	switch {
	case b.To == "":
		c.refuse("backups.to", "it is needed: s3://BUCKET/PREFIX, or a directory")
	case strings.ContainsFunc(b.To, unicode.IsControl):
		c.refuse("backups.to", "it has a control character")
	case IsS3(b.To):
		if _, _, err := SplitS3(b.To); err != nil {
			c.refuse("backups.to", "%v", err)
		}
	case strings.Contains(b.To, "://"):
		c.refuse("backups.to", "expected s3://BUCKET/PREFIX or a directory; the service's URL goes into backups.s3.endpoint")
	}
	if b.S3.Endpoint != "" {
		if endpoint, err := ParseS3Endpoint(b.S3.Endpoint); err != nil {
			c.refuse("backups.s3.endpoint", "%v", err)
		} else {
			b.S3.Endpoint = endpoint.String()
		}
	}
	if !regionName.MatchString(b.S3.Region) {
		c.refuse("backups.s3.region", "%.80q: expected a name such as fsn1 or eu-central-1", b.S3.Region)
	}
}

func (c *checker) schedule(b *Backups) {
	b.Schedule = strings.Join(strings.Fields(b.Schedule), " ")
	switch {
	case b.Keep == nil:
		b.Keep = new(DefaultKeep)
	case *b.Keep < 1:
		c.refuse("backups.keep", "it must be at least 1")
	}
	switch {
	case b.Schedule == "":
		return
	case crontab.MatchString(b.Schedule):
		c.refuse("backups.schedule", `%.80q is for cron; write a systemd calendar expression, such as daily, "03:30" or "00/6:00"`, b.Schedule)
	case !calendar.MatchString(b.Schedule):
		c.refuse("backups.schedule", `%.80q is not a systemd calendar expression, such as daily, "03:30" or "00/6:00"`, b.Schedule)
	}
	switch {
	case IsS3(b.To) && b.S3.Endpoint == "":
		c.refuse("backups.s3.endpoint", "it is needed with a schedule; Amazon's is https://s3.REGION.amazonaws.com")
	case !IsS3(b.To) && b.To != "" && !path.IsAbs(b.To):
		c.refuse("backups.to", "with a schedule the directory is on the control planes, so its path has to be absolute")
	}
}
