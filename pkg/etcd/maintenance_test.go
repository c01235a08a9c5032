package etcd_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const smallQuota = 16 << 20

// realMember is a real etcd with a small quota, and its host.
type realMember struct {
	stubhost.Etcd
	t  *testing.T
	on host.Handle
}

func startMember(t *testing.T) realMember {
	h := stubhost.New(t)
	h.Write("/etc/kubernetes/manifests/etcd.yaml", "")
	return realMember{h.StartEtcd(fmt.Sprint("--quota-backend-bytes=", smallQuota)), t, h.Handle()}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (m realMember) put(key, value string) string {
	return m.Call("kv/put", `{"key": %q, "value": %q}`, encoded(key), encoded(value))
}

// fill writes to the key of each number in turn, until etcd refuses.
func (m realMember) fill(key func(int) string) {
	for i := range 1000 {
		if strings.Contains(m.put(key(i), strings.Repeat("x", 256<<10)), "database space exceeded") {
			return
		}
	}
	m.t.Fatal("etcd does not get full")
}

func (m realMember) raise(kind etcd.AlarmType, memberID string) {
	testenv.Contains(m.t, m.Call("maintenance/alarm", `{"action": "ACTIVATE", "alarm": %q, "memberID": %q}`, kind, memberID), "header")
}

// refuseStrangers turns on etcd's logins, of which the host has none. No alarm would do: etcd goes on serving reads.
func (m realMember) refuseStrangers() {
	testenv.Contains(m.t, m.Call("auth/user/add", `{"name": "root", "options": {"no_password": true}}`), "header")
	testenv.Contains(m.t, m.Call("auth/user/grant", `{"user": "root", "role": "root"}`), "header")
	testenv.Contains(m.t, m.Call("auth/enable", `{}`), "header")
}

func (m realMember) list() etcd.Members {
	m.t.Helper()
	members, err := etcd.List(m.t.Context(), m.on)
	testenv.Must(m.t, err)
	return members
}

func (m realMember) defragment() {
	m.t.Helper()
	testenv.Must(m.t, m.on.RunLocked(m.t.Context(), etcd.Defragment(m.list()[0])))
}

func TestAFullEtcdHasAQuorumAndTakesWritesOnceItIsDefragmented(t *testing.T) {
	m := startMember(t)
	m.fill(func(int) string { return "/big" })
	m.raise(etcd.NoSpace, "18446744073709551615") // No member has this ID.
	full := m.list()
	testenv.Must(t, full.CheckQuorum())
	testenv.Equal(t, "the reason", reasonOf(full.CheckAlarms()), reason.EtcdFull)
	testenv.Contains(t, full.CheckAlarms().Error(), "NOSPACE", "a former member and cp1")
	testenv.Equal(t, "the quota", full[0].Database.Quota, smallQuota)
	testenv.Equal(t, "it leads", full[0].Leader, true)

	disks, err := etcd.ReadDisks(t.Context(), m.on)
	testenv.Must(t, err)
	testenv.Must(t, disks.CheckRoom(full[0].Database, true))
	m.defragment()
	m.defragment() // A rerun finds the history compacted already.
	testenv.Must(t, etcd.ClearNoSpace(t.Context(), m.on))
	testenv.Must(t, m.list().CheckAlarms())
	testenv.Equal(t, "there is more to gain", m.list()[0].Database.Fragmented(), false)
	testenv.Contains(t, m.put("/after", "x"), "header")
}

func TestTheAlarmStaysUntilLiveDataIsDeleted(t *testing.T) {
	m := startMember(t)
	// A full file has free pages, so it may take several rounds until live data alone fills it.
	var err error
	for round := 0; round < 10 && err == nil; round++ {
		m.fill(func(i int) string { return fmt.Sprint("/big/", i, "/", round) })
		m.defragment()
		err = etcd.ClearNoSpace(t.Context(), m.on)
	}
	testenv.Equal(t, "the reason", reasonOf(err), reason.EtcdFull)
	testenv.Contains(t, plan.NextOf(err), "delete objects", "--quota-backend-bytes")
	testenv.Equal(t, "the alarm", m.list().HasAlarm(etcd.NoSpace), true)

	testenv.Contains(t, m.Call("kv/deleterange", `{"key": %q, "range_end": %q}`, encoded("/big/1"), encoded("/big/4")), "deleted")
	m.defragment()
	testenv.Must(t, etcd.ClearNoSpace(t.Context(), m.on))
	testenv.Contains(t, m.put("/after", "x"), "header")
}

func TestACorruptEtcdIsNamedAndEveryAlarmCanBeCleared(t *testing.T) {
	m := startMember(t)
	m.raise(etcd.NoSpace, "7")
	m.raise(etcd.Corrupt, m.list()[0].ID)
	testenv.Equal(t, "the reason", reasonOf(m.list().CheckQuorum()), reason.EtcdCorrupt)
	testenv.Must(t, etcd.ClearAlarms(t.Context(), m.on))
	testenv.Must(t, m.list().CheckAlarms())
	testenv.Contains(t, m.put("/after", "x"), "header")
}

func TestAScanReadsEveryPageOfItsDirectoryOrFails(t *testing.T) {
	m := startMember(t)
	var want []string
	for i := range 450 {
		key := fmt.Sprintf(`/registry/secrets/%03d "a", {b}`, i)
		m.put(key, "enc:"+strings.Repeat("x", i*10))
		want = append(want, key)
	}
	m.put("/registry/secrets/empty", "")
	m.put("/registry/secrets/plain", "text")
	m.put("/registry/secretstores/other", "enc:")
	entries, err := etcd.Scan(t.Context(), m.on, "/registry/secrets", "enc:")
	testenv.Must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Key)
	}
	testenv.Equal(t, "the keys", got, want)
	testenv.Equal(t, "the second", entries[1], etcd.Entry{Key: want[1], Revision: "3", Head: "enc:xxxxxxxxxx"})

	m.refuseStrangers()
	_, err = etcd.Scan(t.Context(), m.on, "/registry/secrets", "enc:")
	testenv.Equal(t, "a refused read", reasonOf(err), reason.CommandFailed)
}
