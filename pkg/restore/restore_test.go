package restore_test

import (
	"encoding/base64"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const pkiDir = "/etc/kubernetes/pki/"

func TestADirectoryOnAHostIsToldFromAPathAndAURL(t *testing.T) {
	for text, want := range map[string]string{
		"cp1:/var/lib/a/":     "cp1 /var/lib/a",
		"root@10.0.0.1:/a":    "root@10.0.0.1 /a",
		"2001:db8::1:/a":      "2001:db8::1 /a",
		"s3://bucket/a.age":   "",
		"C:/backups/a.age":    "",
		"backups/odd:/a.age":  "",
		"prod-02:00:00.a.age": "",
	} {
		got := ""
		if name, dir, isDir := restore.CutDir(text); isDir {
			got = name + " " + dir
		}
		testenv.Equal(t, text, got, want)
	}
}

func TestRoomIsNeededForTheOldDataToo(t *testing.T) {
	const gb = 1 << 30
	for _, test := range []struct {
		disks  restore.Disks
		copies int
		fits   bool
	}{
		{restore.Disks{Free: 3 * gb, OldData: 9 * gb}, 1, true},
		{restore.Disks{Free: 2 * gb}, 1, false},
		{restore.Disks{Free: 2 * gb}, 0, true},
		{restore.Disks{Separate: true, Free: 4 * gb, OldData: gb, EtcdFree: gb}, 1, true},
		{restore.Disks{Separate: true, Free: 3 * gb, OldData: gb, EtcdFree: gb}, 1, false},
		{restore.Disks{Separate: true, Free: 9 * gb, EtcdFree: gb}, 0, false},
	} {
		if err := test.disks.Check(gb, test.copies); (err == nil) != test.fits {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestTheBareAPIServerFindsAnEncryptionConfigAnywhere(t *testing.T) {
	source := restore.Source{Contents: backup.Contents{Files: map[string]backup.File{host.APIServerManifest: {Data: []byte(`spec:
  containers: [{image: "mirror.example.com/k8s/kube-apiserver:v1.34.3", command: [--encryption-provider-config=/in/keys.yaml], volumeMounts: [{name: a, mountPath: /in}]}]
  volumes: [{name: a, hostPath: {path: /srv/keys}}]`)}}}}
	testenv.Equal(t, "the settings", source.Bare(), kubeadm.Bare{ImageRepository: "mirror.example.com/k8s", EncryptionConfig: "/srv/keys/keys.yaml"})
}

func TestAStopAndAnInstallLoseNothingHoweverOftenTheyRun(t *testing.T) {
	h := stubhost.New(t)
	h.Stub("ctr", "")
	old := map[string]string{
		"/etc/kubernetes/manifests/etcd.yaml":    "manifests/etcd.yaml",
		"/etc/kubernetes/pki/ca.key":             "pki/ca.key",
		"/etc/kubernetes/admin.conf":             "admin.conf",
		"/etc/kubernetes/encryption/config.yaml": "encryption/config.yaml",
		"/var/lib/etcd/member/snap/db":           "member/snap/db",
	}
	for path := range old {
		h.Write(path, "old "+path)
	}
	const odd = "/etc/kubernetes/mounted/it's $(odd)"
	steps := restore.Steps{Mark: host.RestoreMark{ID: "ID"}}
	steps.Source.Files = map[string]backup.File{
		pkiDir + "ca.key":                        {Mode: 0o600, Data: []byte("new")},
		pkiDir + "apiserver.crt":                 {Mode: 0o644, Data: []byte("names an old address")},
		"/etc/kubernetes/encryption/config.yaml": {Mode: 0o600, Data: []byte("new")},
		odd:                                      {Mode: 0o644, Data: []byte("a\x00b")},
	}
	for range 2 {
		h.Write("/var/lib/kubectl-machines/restore/data/member/snap/db", "new")
		h.Succeeds(steps.StopFirst().Text)
		h.Succeeds(steps.Install().Text)
	}
	for path, aside := range old {
		testenv.Equal(t, aside, h.Read(restore.AsideDir("ID")+"/"+aside), "old "+path)
	}
	for _, path := range []string{"/var/lib/etcd/member/snap/db", pkiDir + "ca.key", "/etc/kubernetes/encryption/config.yaml"} {
		testenv.Equal(t, path, h.Read(path), "new")
	}
	testenv.Equal(t, "the mounted file", h.Read(odd), "a\x00b")
	h.Fails("test -e " + pkiDir + "apiserver.crt")
	testenv.Contains(t, h.Read("/var/lib/kubectl-machines/restore.json"), `"stage":"installed"`)
}

func FuzzWhatAHostSays(f *testing.F) {
	f.Add("file=600:" + base64.StdEncoding.EncodeToString([]byte("{spec: {containers: [{}]}}")) + ":manifests/kube-apiserver.yaml")
	f.Add(`members=[{"name": "a", "peerURLs": ["https://10.0.0.1:2380"]}, {"peerURLs": []}]` + "\nrevision=5")
	f.Fuzz(func(t *testing.T, text string) {
		output := script.Parse(text)
		source := restore.Source{Contents: backup.Contents{Files: restore.ParseFiles(output["file"])}}
		source.Bare()
		for _, file := range source.Files {
			testenv.Equal(t, "the mode", file.Mode, file.Mode.Perm())
		}
		restore.ParseSurvivor(output)
	})
}
