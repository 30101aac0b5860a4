package sandbox

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Request is one entry of the API server's audit log.
type Request struct {
	Verb                   string
	RequestURI             string
	UserAgent              string
	Stage                  string
	User, ImpersonatedUser struct {
		Username string
		Extra    map[string][]string
	}
	ObjectRef struct {
		Resource, Namespace, Name string
	}
	ResponseStatus struct {
		Code int
	}
	StageTimestamp time.Time
}

// IsWrite reports whether the request asked for a real change, whatever the answer.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.Contains(r.RequestURI, "dryRun=")
}

// Audit reads the audit log as it grows. It is safe for concurrent use.
type Audit struct {
	file string

	mu      sync.Mutex
	offset  int64
	byAgent map[string][]Request
}

// ListRequests returns all that the server has answered to a client, by the first word of its User-Agent.
func (a *Audit) ListRequests(client string) ([]Request, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	file, err := os.Open(a.file)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return nil, err
	}
	if a.byAgent == nil {
		a.byAgent = map[string][]Request{}
	}
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			// The rest of a line that is half written comes next time.
			return slices.Clone(a.byAgent[client]), nil
		}
		a.offset += int64(len(line))
		var request Request
		// A watch is logged when it starts and again when it ends.
		if json.Unmarshal(line, &request) == nil && (request.Verb == "watch") == (request.Stage == "ResponseStarted") {
			name, _, _ := strings.Cut(request.UserAgent, "/")
			a.byAgent[name] = append(a.byAgent[name], request)
		}
	}
}
