package cluster

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeldError is another process that writes under the agent's name.
type HeldError struct {
	// Holder is that process's identity, and Lease the namespace and name of its Lease.
	Holder, Lease string
}

func (e *HeldError) Error() string { return fmt.Sprintf("%s holds the Lease %s", e.Holder, e.Lease) }

// CheckOtherNamespaces returns a *HeldError if an agent of the same name is running with its state in another
// namespace. The caller holds its own Lease, so of two that start together at least one sees the other.
// An agent that may not list Leases across the cluster cannot check.
func (l *Lease) CheckOtherNamespaces(ctx context.Context) error {
	// Clocks differ, so only a Lease that expired long ago is judged by its timestamp.
	const maxClockSkew = 5 * time.Minute
	firstSeen := map[string]string{}
	for deadline := time.Now().Add(leaseDuration); !l.client.IsNamespaceScoped(); {
		leases, err := l.client.leases.Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + l.meta.Name})
		if err != nil {
			if IsTransient(err) {
				return fmt.Errorf("list Leases named %s: %w", l.meta.Name, err)
			}
			return nil
		}
		isUndecided := false
		for _, lease := range leases.Items {
			if lease.Namespace == l.meta.Namespace || getHolder(lease) == "" || time.Since(lease.Spec.RenewTime.Time) > maxClockSkew {
				continue
			}
			if version, seen := firstSeen[lease.Namespace]; seen && version != lease.ResourceVersion {
				return &HeldError{Holder: getHolder(lease), Lease: lease.Namespace + "/" + lease.Name}
			}
			firstSeen[lease.Namespace], isUndecided = lease.ResourceVersion, true
		}
		if !isUndecided || time.Now().After(deadline) {
			break
		}
		select {
		case <-time.After(retryPeriod / 2):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func getHolder(lease coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil || lease.Spec.RenewTime == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}
