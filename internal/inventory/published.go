package inventory

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const configKey = "config.json"

// PublishConfig stores the configuration that is in force, for commands to read.
func (s *Store) PublishConfig(ctx context.Context, config string, exists bool) error {
	if _, err := s.put(ctx, &corev1.ConfigMap{ObjectMeta: s.buildObjectMeta(RoleConfig), Data: map[string]string{configKey: config}}, exists); err != nil {
		return fmt.Errorf("publish the configuration: %w", err)
	}
	return nil
}

// GetPublishedConfig returns the configuration that the agent last ran with, or "" if it has never run.
func (s *Store) GetPublishedConfig(ctx context.Context) (string, error) {
	configMap, err := s.configMaps().Get(ctx, s.buildName(RoleConfig), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("get the agent's configuration: %w", err)
	}
	return configMap.Data[configKey], nil
}

// ListAgents returns the agents that have run in a namespace, or for "" in any.
func ListAgents(ctx context.Context, core corev1client.CoreV1Interface, namespace string) ([]types.NamespacedName, error) {
	list, err := core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: RoleLabel + "=" + string(RoleConfig)})
	if err != nil {
		return nil, fmt.Errorf("look for agents: %w", err)
	}
	agents := make([]types.NamespacedName, len(list.Items))
	for i, configMap := range list.Items {
		agents[i] = types.NamespacedName{Namespace: configMap.Namespace, Name: configMap.Labels[StateLabel]}
	}
	return agents, nil
}
