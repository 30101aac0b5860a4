// Package webhook answers the calls that Git hosts make after a push. A call
// can do nothing but have configured sources polled sooner.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// maxBodySize is the most that GitHub sends.
	maxBodySize = 25 << 20
	// keptBody is how much of a body is held in memory, to find the repository in.
	keptBody = 256 << 10
)

// Handler checks a call, and has the sources that it is about polled.
type Handler struct {
	// SecretFile is read for each call, so that the secret can be rotated.
	SecretFile string
	// Sources returns each source's URL, by its name.
	Sources func() map[string]string
	Poll    func(ctx context.Context, sources []string) error
	Log     *slog.Logger

	// warned is when a refusal was last logged, in seconds.
	warned atomic.Int64
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	secret, err := os.ReadFile(h.SecretFile)
	if secret = bytes.TrimSpace(secret); len(secret) == 0 {
		h.refuse(w, http.StatusServiceUnavailable, "the webhook has no secret; put one in its secretFile", err)
		return
	}
	mac := hmac.New(sha256.New, secret)
	body := io.TeeReader(http.MaxBytesReader(w, r.Body, maxBodySize), mac)
	start, err := io.ReadAll(io.LimitReader(body, keptBody))
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		h.refuse(w, http.StatusRequestEntityTooLarge, "the body is larger than 25 MiB", nil)
	case err != nil:
		h.refuse(w, http.StatusBadRequest, "the body was cut off", nil)
	case !authentic(r.Header, secret, mac.Sum(nil)):
		h.refuse(w, http.StatusUnauthorized, "the signature or token is missing or wrong; give the Git host the webhook's secret", nil)
	default:
		sources := choose(h.Sources(), start)
		if err := h.Poll(r.Context(), sources); err != nil {
			h.refuse(w, http.StatusServiceUnavailable, "cannot pass the call on to the leader; see the agent's log", err)
			return
		}
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintln(w, "polling", strings.Join(sources, ", "))
	}
}

// refuse logs at most once a minute, as anyone can cause it.
func (h *Handler) refuse(w http.ResponseWriter, code int, why string, cause error) {
	if now, last := time.Now().Unix(), h.warned.Load(); now-last >= 60 && h.warned.CompareAndSwap(last, now) {
		if cause != nil {
			h.Log.Warn("refused a webhook call", "reason", why, "error", cause)
		} else {
			h.Log.Warn("refused a webhook call", "reason", why)
		}
	}
	http.Error(w, why, code)
}

// authentic reports whether any of the hosts' headers proves the secret.
func authentic(header http.Header, secret, mac []byte) bool {
	signature := hex.EncodeToString(mac)
	for name, want := range map[string]string{
		"X-Hub-Signature-256": "sha256=" + signature, // GitHub
		"X-Hub-Signature":     "sha256=" + signature, // Bitbucket
		"X-Gitea-Signature":   signature,
		"X-Gitlab-Token":      string(secret),
		"Authorization":       "Bearer " + string(secret),
	} {
		// Comparing digests hides the secret's length too.
		got, wanted := sha256.Sum256([]byte(header.Get(name))), sha256.Sum256([]byte(want))
		if hmac.Equal(got[:], wanted[:]) {
			return true
		}
	}
	return false
}

// choose returns the sources whose repositories a body names, or else all. Each
// host puts the owner and name somewhere else, and a poll too many does no harm.
func choose(urls map[string]string, body []byte) []string {
	text := strings.NewReplacer(`\/`, "/", "%2f", "/").Replace(strings.ToLower(string(body)))
	all := slices.Sorted(maps.Keys(urls))
	named := slices.DeleteFunc(slices.Clone(all), func(source string) bool {
		parts := strings.FieldsFunc(strings.TrimSuffix(strings.ToLower(urls[source]), ".git"), func(r rune) bool { return r == '/' || r == ':' })
		return !strings.Contains(text, strings.Join(parts[max(len(parts)-2, 0):], "/"))
	})
	if len(named) == 0 {
		return all
	}
	return named
}
