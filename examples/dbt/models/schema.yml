version: 2

models:
  - name: churn_scores
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
      - name: prediction
        data_tests: [not_null]
