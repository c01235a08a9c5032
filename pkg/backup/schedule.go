package backup

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // For the shell libraries.
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

var (
	//go:embed scripts/bucket.sh
	bucketLibrary string
	//go:embed scripts/calendar.sh
	calendarLibrary string
	//go:embed scripts/scheduled.sh
	scheduledLibrary string
	//go:embed scripts/timer.sh
	timerLibrary string
)

// RunnerPath is the script that the timer runs. A host that has it has a schedule.
const RunnerPath = "/var/lib/kubectl-machines/schedule/backup.sh"

// A backup yields to etcd and the API server.
const serviceUnit = `[Unit]
Description=Back up the Kubernetes cluster
Wants=network-online.target
After=network-online.target kubelet.service

[Service]
Type=oneshot
ExecStart=/bin/sh ` + RunnerPath + ` in-turn
TimeoutStartSec=3h
Nice=10
IOSchedulingPriority=7
`

const timerUnit = `[Unit]
Description=Back up the Kubernetes cluster on a schedule

[Timer]
OnCalendar=%s
AccuracySec=1s

[Install]
WantedBy=timers.target
`

// Schedule is what every control plane of a cluster has installed. A host keeps it as settings.json.
type Schedule struct {
	Cluster string `json:"cluster"`
	clusterfile.Backups
	// keys is the config that gives curl a bucket's keys.
	keys string
}

// NewSchedule returns a file's schedule, with the keys from the environment. If that has none, they are those that a host has.
func NewSchedule(file *clusterfile.Cluster, installed []Installed) (Schedule, error) {
	s := Schedule{Cluster: file.Name, Backups: *file.Backups}
	if !clusterfile.IsS3(s.To) {
		return s, nil
	}
	keys, err := KeysFromEnv()
	if err != nil {
		return s, err
	}
	// Temporary keys would expire on the hosts.
	if keys.ID != "" && keys.SessionToken == "" {
		s.keys = "user = " + strconv.Quote(keys.ID+":"+keys.Secret) + "\n"
	}
	for _, other := range installed {
		s.keys = cmp.Or(s.keys, other.keys)
	}
	switch {
	case s.keys != "":
		return s, nil
	case keys.SessionToken != "":
		return s, plan.Failf(reason.NoS3Keys, "the keys for %s are temporary, and a schedule would outlast them", s.To).
			Thenf("%s to lasting keys, and unset AWS_SESSION_TOKEN", setKeys)
	default:
		return s, noKeys(s.To)
	}
}

func (s Schedule) String() string {
	return fmt.Sprintf("back up at %q to %s, and keep %d", s.calendar(), s.To, s.keep())
}

func (s Schedule) keep() int { return *cmp.Or(s.Keep, new(clusterfile.DefaultKeep)) }

// calendar names a zone, so that all hosts have the same periods. Only a zone can start a later word with a letter.
func (s Schedule) calendar() string {
	last := strings.LastIndex(s.Schedule, " ")
	if last > 0 && strings.IndexFunc(s.Schedule[last+1:], unicode.IsLetter) == 0 {
		return s.Schedule
	}
	return s.Schedule + " UTC"
}

// runner returns the script that the timer runs. It holds no secrets.
func (s Schedule) runner() string {
	vars := script.Vars{
		"cluster":       s.Cluster,
		"calendar":      s.calendar(),
		"keep":          strconv.Itoa(s.keep()),
		"recipients":    strings.Join(s.Recipients, "\n"),
		"folder_prefix": scheduledPrefix,
		"to":            path.Clean(s.To),
	}
	store := mountLibrary
	if clusterfile.IsS3(s.To) {
		store = bucketLibrary
		vars = vars.With(s.bucketVars())
	}
	return "#!/bin/sh\n" + packScript("", `run_schedule "$@"`, vars, store, calendarLibrary, scheduledLibrary).Text
}

// bucketVars are encoded as a signature needs them.
func (s Schedule) bucketVars() script.Vars {
	name, prefix, _ := clusterfile.SplitS3(s.To) // The file has been checked.
	folder := path.Join(name, prefix)
	return script.Vars{
		"to":           "s3://" + folder,
		"region":       cmp.Or(s.S3.Region, defaultRegion),
		"bucket_url":   s.S3.Endpoint + "/" + name,
		"folder_url":   s.S3.Endpoint + "/" + s3utils.EncodePath(folder),
		"query_prefix": strings.ReplaceAll(s3utils.EncodePath(strings.TrimPrefix(prefix+"/", "/")), "/", "%2F"),
	}
}

func (s Schedule) timer() string { return fmt.Sprintf(timerUnit, s.calendar()) }

func (s Schedule) settings() string {
	text, _ := json.Marshal(s) // Plain structs always marshal.
	return string(text) + "\n"
}

// digest is that of the files that observe_schedule hashes.
func (s Schedule) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(s.runner()+serviceUnit+s.timer())))
}

// Install returns the script that sets the schedule up on a control plane. It makes this period's archive, unless there is one.
func (s Schedule) Install(packages clusterfile.Packages) remote.Script {
	vars := script.Vars{
		"may_install":  script.Flag(!packages.Preinstalled),
		"calendar":     s.calendar(),
		"runner":       s.runner(),
		"keys":         s.keys,
		"service_unit": serviceUnit,
		"timer_unit":   s.timer(),
		"settings":     s.settings(),
	}
	return script.New("schedule backups", "install_schedule", vars, host.PackagesLibrary, calendarLibrary, timerLibrary)
}

// Unschedule returns the script that takes a schedule and its keys off a host. The archives stay.
func Unschedule() remote.Script { return script.New("stop scheduled backups", "unschedule", nil) }
