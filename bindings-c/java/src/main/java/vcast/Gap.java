package vcast;

/** Messages of a topic were missed for good. A publisher counts its messages from 1. */
public record Gap(String topic, Member publisher, long first, long count) {}
