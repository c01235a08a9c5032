package etcd

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// alarmInStatus matches an alarm among the errors of a status. Unlike the list of alarms, a status needs no quorum.
var alarmInStatus = regexp.MustCompile(`memberID:\s*(\d+)\s+alarm:\s*(\w+)`)

// readStatus adds what the member at that URL has said of itself. One that has not answered stays as it is.
func (m *Member) readStatus(output script.Output, url string) {
	var status struct {
		Header struct {
			Revision int64 `json:",string"`
		}
		DBSize, DBSizeInUse Bytes `json:",string"`
		Leader              string
		Errors              []string
	}
	if json.Unmarshal([]byte(valueFor(url, output["status"])), &status) != nil {
		return
	}
	quota, _ := strconv.ParseFloat(valueFor(url, output["quota"]), 64) // It is a metric, and negative for no quota.
	m.Database = Database{Size: status.DBSize, InUse: status.DBSizeInUse, Quota: max(Bytes(quota), 0)}
	m.Leader = status.Leader == m.ID
	m.Revision = status.Header.Revision
	for _, text := range status.Errors {
		if match := alarmInStatus.FindStringSubmatch(text); match != nil {
			m.Alarms = append(m.Alarms, Alarm{MemberID: match[1], Type: AlarmType(match[2])})
		}
	}
}

// valueFor returns the rest of the line that starts with the URL.
func valueFor(url string, lines []string) string {
	for _, line := range lines {
		if value, found := strings.CutPrefix(line, url+" "); found {
			return value
		}
	}
	return ""
}
