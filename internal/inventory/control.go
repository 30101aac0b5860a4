package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/trueup-dev/trueup/internal/object"
)

const (
	approvePrefix = "approve."
	fetchPrefix   = "fetch."
	suspendPrefix = "suspend."
	reclaimPrefix = "reclaim."
)

// Control is what commands have asked of the agent. Commands write it and the
// agent only reads it, so Kubernetes RBAC decides who may steer.
type Control struct {
	// Approvals holds, by sync, the Status.Hold that was approved.
	Approvals map[string]object.Digest
	// Fetches holds, by source, the number of the last request to poll.
	Fetches     map[string]int64
	Suspensions []Suspension
	// Reclaims holds, by object, the standing drift over which Git is to win.
	Reclaims map[object.ID][]Drift
}

// Suspension stops writes to one sync, to one object, or with neither to everything.
type Suspension struct {
	Sync   string    `json:"sync,omitempty"`
	Object object.ID `json:"object,omitzero"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
}

// Subject says what is suspended. It tells suspensions apart.
func (s Suspension) Subject() string {
	switch {
	case s.Object != object.ID{}:
		return s.Object.String()
	case s.Sync != "":
		return "the sync " + s.Sync
	}
	return "every sync"
}

// Covers reports whether a suspension that bears on a sync stops writes to one of its objects.
func (s Suspension) Covers(id object.ID) bool { return s.Object == object.ID{} || s.Object == id }

// IsExpired reports whether the suspension has run out.
func (s Suspension) IsExpired(now time.Time) bool { return !s.Until.IsZero() && !now.Before(s.Until) }

// No sync's name has an underscore or a dot.
func (s Suspension) key() string {
	if s.Object != (object.ID{}) {
		return objectKey(suspendPrefix, s.Object)
	}
	return suspendPrefix + cmp.Or(s.Sync, "_all")
}

func objectKey(prefix string, id object.ID) string {
	return fmt.Sprintf("%sobject.%.8x", prefix, sha256.Sum256([]byte(id.String())))
}

type reclaim struct {
	Object object.ID `json:"object"`
	Drift  []Drift   `json:"drift"`
}

func decodeControl(configMap *corev1.ConfigMap) Control {
	control := Control{Approvals: map[string]object.Digest{}, Fetches: map[string]int64{}, Reclaims: map[object.ID][]Drift{}}
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		value := configMap.Data[key]
		switch verb, subject, _ := strings.Cut(key, "."); verb + "." {
		case approvePrefix:
			control.Approvals[subject] = object.Digest(value)
		case fetchPrefix:
			control.Fetches[subject], _ = strconv.ParseInt(value, 10, 64)
		case suspendPrefix:
			var s Suspension
			if json.Unmarshal([]byte(value), &s) != nil || s.key() != key {
				// Someone wrote it by hand, and still wants writes to stop.
				s = Suspension{Sync: strings.TrimPrefix(subject, "_all"), Reason: value}
			}
			control.Suspensions = append(control.Suspensions, s)
		case reclaimPrefix:
			if r := (reclaim{}); json.Unmarshal([]byte(value), &r) == nil {
				control.Reclaims[r.Object] = r.Drift
			}
		}
	}
	return control
}

// WithoutExpired returns the control without the suspensions that have run out.
func (c Control) WithoutExpired(now time.Time) Control {
	c.Suspensions = slices.DeleteFunc(slices.Clone(c.Suspensions), func(s Suspension) bool { return s.IsExpired(now) })
	return c
}

// GetControl reads the control ConfigMap.
func (s *Store) GetControl(ctx context.Context) (Control, error) {
	configMap, err := s.configMaps().Get(ctx, s.buildName(RoleControl), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Control{}, nil
	}
	if err != nil {
		return Control{}, fmt.Errorf("get the control ConfigMap: %w", err)
	}
	return decodeControl(configMap), nil
}

// GetControlReference points at the control ConfigMap, whether or not it exists.
func (s *Store) GetControlReference() object.Reference {
	return newReference(s.buildObjectMeta(RoleControl))
}

// Approve asks the agent to release one hold of a sync. An empty hold withdraws the request.
func (s *Store) Approve(ctx context.Context, sync string, hold object.Digest) error {
	return s.updateControl(ctx, func(requests map[string]string) { requests[approvePrefix+sync] = string(hold) })
}

// RequestFetch asks the agent to poll sources now. It takes the last number
// that each is known to have answered, and returns those of the new requests.
func (s *Store) RequestFetch(ctx context.Context, answered map[string]int64) (map[string]int64, error) {
	numbers := map[string]int64{}
	return numbers, s.updateControl(ctx, func(requests map[string]string) {
		for source, number := range answered {
			last, _ := strconv.ParseInt(requests[fetchPrefix+source], 10, 64)
			numbers[source] = max(last, number) + 1
			requests[fetchPrefix+source] = strconv.FormatInt(numbers[source], 10)
		}
	})
}

// Suspend stores a suspension, in place of any other of its subject.
func (s *Store) Suspend(ctx context.Context, suspension Suspension) error {
	return s.updateControl(ctx, func(requests map[string]string) { requests[suspension.key()] = string(object.Encode(suspension)) })
}

// Resume ends suspensions.
func (s *Store) Resume(ctx context.Context, suspensions []Suspension) error {
	return s.updateControl(ctx, func(requests map[string]string) {
		for _, suspension := range suspensions {
			delete(requests, suspension.key())
		}
	})
}

// Reclaim asks the agent to overwrite exactly this drift. None withdraws the request.
func (s *Store) Reclaim(ctx context.Context, id object.ID, drift []Drift) error {
	return s.updateControl(ctx, func(requests map[string]string) {
		if delete(requests, objectKey(reclaimPrefix, id)); len(drift) > 0 {
			requests[objectKey(reclaimPrefix, id)] = string(object.Encode(reclaim{id, drift}))
		}
	})
}

// updateControl changes the control ConfigMap, and clears out what is empty or has run out.
func (s *Store) updateControl(ctx context.Context, change func(requests map[string]string)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Jitter: 10}, raced, func() error {
		configMap, err := s.configMaps().Get(ctx, s.buildName(RoleControl), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			configMap = &corev1.ConfigMap{}
		} else if err != nil {
			return err
		}
		requests := map[string]string{}
		maps.Copy(requests, configMap.Data)
		for _, suspension := range decodeControl(configMap).Suspensions {
			if suspension.IsExpired(time.Now().Add(-time.Hour)) {
				delete(requests, suspension.key())
			}
		}
		change(requests)
		maps.DeleteFunc(requests, func(key, value string) bool { return value == "" && strings.HasPrefix(key, approvePrefix) })

		changed := &corev1.ConfigMap{ObjectMeta: s.buildObjectMeta(RoleControl), Data: requests}
		if changed.ResourceVersion = configMap.ResourceVersion; changed.ResourceVersion == "" {
			_, err = s.configMaps().Create(ctx, changed, metav1.CreateOptions{})
		} else {
			_, err = s.configMaps().Update(ctx, changed, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write ConfigMap %s/%s: %w", s.namespace, s.buildName(RoleControl), err)
	}
	return nil
}
